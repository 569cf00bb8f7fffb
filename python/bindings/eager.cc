// What `hansa.algorithm` runs on with `eager=True`.
#include "bindings/arrays.h"
#include "bindings/learning.h"
#include "bindings/settings.h"
#include "hansa/base/random.h"
#include "hansa/learning/algorithm/steps.h"
#include "hansa/learning/training_checks.h"
#include "hansa/program/traced/eager_algorithm.h"
#include "hansa/program/traced/given.h"

namespace hansa::python {
namespace {

using algorithm::internal::Steps;
using program::EagerProcess;

/// A run's runtime. The draws of a call follow from the round and from the calls before it there.
struct Calls {
  Runtime& runtime;
  uint64_t key;
  uint64_t count = 0;
};

nb::object run(Calls& calls, const Expr& computation, const std::optional<Value>& argument,
               std::optional<int64_t> clients) {
  return value_to_python([&] {
    const Running running;
    return calls.runtime.run(
        Computation(computation), argument,
        {.clients = clients, .call_number = derive_key(calls.key, calls.count++)});
  }());
}

/// `make(steps, population, arguments)` gives a `hansa.run._eager.Rounds`.
EagerProcess make_process(const nb::object& make, const program::Tracers::Request& request) {
  const program::Setup& setup = request.setup;
  const Shared made = share(make(Steps(*setup.model, setup.options), setup.data.train->size(),
                                 to_python(request.arguments)));
  const auto parts = nb::cast<Parts>(made->attr("parts"));
  EagerProcess process{nb::cast<std::string>(made->attr("name")),
                       process_of<learning::LearningProcess>(parts)};
  if (parts.size() > 6) process.frame.initial_client_state = Computation(parts[6]);
  process.next = [made, &setup](int64_t round, const Value& state, const Value& batches,
                                const std::optional<Value>& kept) {
    return with_python([&] {
      using Values = std::vector<Value>;
      const Calls calls{setup.runtime, derive_key(derive_key(0, "eager"), round)};
      const auto [next, metrics, states, reports, keys] =
          nb::cast<std::tuple<Value, Value, Values, Values, std::vector<std::string>>>(
              made->attr("next")(calls, state, batches, kept));
      return EagerProcess::Round{next, metrics, states, reports, keys};
    });
  };
  const nb::object own_weights = made->attr("own_weights");
  process.own_weights = computation_of(nb::cast<std::optional<Expr>>(own_weights));
  return process;
}

void set_algorithm(program::Given& given, nb::callable make) {
  using program::Tracers;
  given.tracers.algorithm = [make = share(std::move(make))](const Tracers::Request& request) {
    program::check_may_be_eager(request.setup);
    const auto made = std::make_shared<const EagerProcess>(
        with_python([&] { return make_process(*make, request); }));
    return Tracers::Result{.process = made->frame, .own_weights = made->own_weights, .eager = made};
  };
}

std::optional<Computation> schedule_of(const Steps& steps) {
  const learning::Schedule& schedule = steps.options().client_learning_rate;
  if (!schedule) return std::nullopt;
  return local_computation(
      DType::kInt32, [&](const Symbols& round) { return cast(schedule(round), DType::kFloat32); });
}

}  // namespace

void bind_eager(nb::module_& m) {
  using learning::ClientReport;
  constexpr auto kCopy = nb::rv_policy::copy;
  nb::class_<Steps>(m, "Steps")
      .def(nb::init<const learning::Model&, const learning::TrainingOptions&>())
      .def("model", &Steps::model, kCopy)
      .def("all", &Steps::all, kCopy)
      .def("sent", &Steps::sent, kCopy)
      .def("statistics", &Steps::statistics)
      .def("sample", &Steps::sample)
      .def("forward", &Steps::pass, "training"_a, "at"_a.none())
      .def("optimizer", &Steps::optimizer)
      .def("constrain", &Steps::constrain)
      .def("averaging", &Steps::averaging)
      .def("metrics", &Steps::metrics)
      .def("schedule", schedule_of)
      .def("frame", [](const Steps& self,
                       const Expr& kept) { return parts_of(self.frame(Computation(kept))); })
      .def("initial_totals",
           [](const Steps& self) { return local_computation(self.model().initial_totals); })
      .def("check_learns",
           [](const Steps& self) {
             learning::internal::check_learns(
                 self.model(), assign_roles(self.model(), self.options().roles).sent);
           })
      .def("weighs_alike",
           [](const Steps& self) {
             return self.options().weighting == learning::ClientWeighting::kUniform;
           })
      .def("reports",
           [](const Steps& self) { return self.options().report != ClientReport::kNothing; })
      .def("reports_metrics",
           [](const Steps& self) { return self.options().report == ClientReport::kMetrics; });
  m.def("tap_names", &algorithm::Pass::tap_names);
  nb::class_<Calls>(m, "Calls")
      .def("run", run, "computation"_a, "argument"_a.none(), "clients"_a.none());
  m.def("set_algorithm", set_algorithm);
}

}  // namespace hansa::python
