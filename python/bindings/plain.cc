// Clients that bring their own loop. `hansa.run._plain.Clients` does the work.
#include <nanobind/stl/filesystem.h>

#include "bindings/common.h"
#include "hansa/base/interrupt.h"
#include "hansa/program/plain/clients.h"
#include "hansa/program/plain/parameters.h"
#include "hansa/program/traced/given.h"
#include "hansa/run/weights_file.h"

namespace hansa::python {
namespace {

using program::PlainAnswer;
using Tensors = std::vector<Tensor>;

class PythonClients : public program::PlainClients {
 public:
  explicit PythonClients(nb::object clients) : clients_(share(std::move(clients))) {}

  Beginning begin(uint64_t seed, const std::string& config) override {
    auto [parameters, were_given] = with_python(
        [&] { return nb::cast<std::pair<Tensors, bool>>(clients_->attr("begin")(seed, config)); });
    check_interruption();
    return {std::move(parameters), were_given};
  }
  void hand_out(int64_t round, const Tensors& parameters) override {
    with_python([&] { clients_->attr("hand_out")(round, parameters); });
  }
  PlainAnswer fit(const Call& call) override {
    return ask("fit", call.client, call.seed, call.is_together).value();
  }
  std::optional<PlainAnswer> evaluate(const Call& call) override {
    return ask("evaluate", call.client, call.seed, call.is_together);
  }
  std::optional<PlainAnswer> evaluate_centrally(int64_t round) override {
    return ask("evaluate_centrally", round);
  }
  void warn(const std::string& text) override {
    with_python([&] { clients_->attr("warn")(to_text(text)); });
  }

 private:
  /// A call that was interrupted gives `None`.
  template <typename... Arguments>
  std::optional<PlainAnswer> ask(const char* method, const Arguments&... arguments) {
    using Parts = std::tuple<Tensors, int64_t, decltype(PlainAnswer::metrics)>;
    std::optional<Parts> parts = with_python([&] {
      try {
        return nb::cast<std::optional<Parts>>(clients_->attr(method)(arguments...));
      } catch (const nb::python_error& error) {
        // A worker's failure has all that matters in its text, with the client's traceback.
        const nb::object errors = nb::module_::import_("hansa._errors");
        if (!error.matches(errors.attr("ExecutionError"))) throw;
        throw ExecutionError("{}",
                             view_of(nb::cast<nb::bytes>(errors.attr("describe")(error.value()))));
      }
    });
    check_interruption();
    if (!parts) return std::nullopt;
    auto& [changes, examples, metrics] = *parts;
    return PlainAnswer{std::move(changes), examples, std::move(metrics)};
  }

  Shared clients_;
};

bool is_interrupted() {
  try {
    check_interruption();
    return false;
  } catch (const Interrupted&) {
    return true;
  }
}

void write_parameters(const std::filesystem::path& file, const Tensors& parameters) {
  std::vector<std::pair<std::string, Value>> named;
  for (const std::string& name : program::parameter_names(parameters.size()))
    named.emplace_back(name, parameters[named.size()]);
  program::write_model(file, Value::structure(std::move(named)));
}

}  // namespace

void bind_plain(nb::module_& module) {
  module.def("set_clients", [](program::Given& given, nb::object clients) {
    given.tracers.clients = std::make_shared<PythonClients>(std::move(clients));
  });
  module.def("is_interrupted", is_interrupted, "Whether the work of this thread is to stop.");
  module.def("parameter_names", program::parameter_names);
  module.def("write_parameters", write_parameters);
}

}  // namespace hansa::python
