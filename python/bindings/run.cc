// Runs and sweeps, with Python's objects in them.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/tuple.h>

#include <ostream>
#include <sstream>

#include "bindings/learning.h"
#include "bindings/ranks.h"
#include "bindings/settings.h"
#include "hansa/program/checkpoint_model.h"
#include "hansa/program/outputs.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/program/sweep.h"
#include "hansa/report/report_file.h"
#include "hansa/run/run_record.h"
#include "hansa/run/synchronous.h"
#include "hansa/run/weights_file.h"

namespace hansa::python {
namespace {

namespace fs = std::filesystem;
using program::Given;
using program::RunOptions;
using program::Setting;

/// Passes its text to a Python function whenever it is flushed.
class Printer : public std::stringbuf {
 public:
  explicit Printer(nb::callable write) : write_(share(std::move(write))) {}

 private:
  int sync() override {
    const std::string text = str();
    str("");
    if (!text.empty()) with_python([&] { (*write_)(to_text(text)); });
    return 0;
  }

  Shared write_;
};

/// Where a run's progress and warnings go.
struct Console {
  Console(nb::callable print, nb::callable warn)
      : printer(std::move(print)), warner(std::move(warn)) {
    // Otherwise a stream would swallow a KeyboardInterrupt.
    out.exceptions(std::ios::badbit);
    warnings.exceptions(std::ios::badbit);
    // As standard error is, so that no warning is lost when the run then throws.
    warnings.setf(std::ios::unitbuf);
  }

  Printer printer;
  Printer warner;
  std::ostream out{&printer};
  std::ostream warnings{&warner};
};

/// NumPy has no bfloat16 of its own, and float32 holds each value exactly.
Tensor widened(const Tensor& tensor) {
  if (tensor.dtype() != DType::kBFloat16) return tensor;
  Tensor wide(DType::kFloat32, tensor.shape());
  std::ranges::transform(tensor.values<BFloat16>(), wide.mutable_data<float>(),
                         [](BFloat16 value) { return static_cast<float>(value); });
  return wide;
}

std::map<std::string, Tensor> by_name(const Value& weights) {
  std::map<std::string, Tensor> tensors;
  for (size_t index = 0; index < weights.size(); ++index)
    tensors.emplace(weights.name(index), widened(weights[index].tensor()));
  return tensors;
}

/// `trace(model, aggregator, is_asked_for, is_private, population, arguments)` gives the parts of a
/// process, whether it used the population, and any `own_weights` in a list.
void set_algorithm(Given& given, nb::callable trace) {
  using program::Tracers;
  given.tracers.algorithm = [trace = share(std::move(trace))](const Tracers::Request& request) {
    const program::Setup& setup = request.setup;
    const auto [parts, uses_population, own] = with_python([&] {
      return nb::cast<std::tuple<Parts, bool, Parts>>((*trace)(
          nb::cast(setup.model, nb::rv_policy::copy),
          nb::cast(setup.options.aggregator, nb::rv_policy::copy), request.has_aggregator,
          setup.privacy.has_value(), setup.data.train->size(), to_python(request.arguments)));
    });
    Tracers::Result result{process_of<learning::LearningProcess>(parts), uses_population};
    if (parts.size() > 6) result.process.initial_client_state = Computation(parts[6]);
    if (!own.empty()) result.own_weights = Computation(own[0]);
    return result;
  };
}

/// `define(arguments)` gives a definition, which is built for the run's model and options.
void set_definition(Given& given, nb::callable define) {
  using program::Tracers;
  given.tracers.algorithm = [define = share(std::move(define))](const Tracers::Request& request) {
    const program::Setup& setup = request.setup;
    if (!setup.model)
      throw ValueError("the algorithm needs a model; give model=, or a table [model]");
    const algorithm::Built built = with_python([&] {
      const nb::object definition = (*define)(to_python(request.arguments));
      return build(*setup.model, nb::cast<algorithm::Definition>(definition), setup.options,
                   program::clients_of(setup));
    });
    return Tracers::Result{built.process, built.uses.population, built.own_weights,
                           program::with_common_keys(built.uses.options()), built.changes_weights};
  };
}

void set_cohort(RunOptions& options, nb::callable choose) {
  options.choose_cohort = [choose = share(std::move(choose))](int64_t round,
                                                              const data::ClientData& clients) {
    const auto ids = [&] {
      std::vector<nb::bytes> all;
      for (size_t client = 0; client < clients.size(); ++client)
        all.push_back(to_bytes(clients.id(client)));
      return all;
    };
    return with_python([&] {
      std::vector<std::string> cohort;
      for (const nb::handle id : (*choose)(round, nb::cpp_function(ids)))
        cohort.emplace_back(view_of(nb::borrow<nb::bytes>(id)));
      return cohort;
    });
  };
}

void set_on_round(RunOptions& options, nb::callable see) {
  options.on_round = [see = share(std::move(see))](const program::RoundResult& result,
                                                   const Value& weights) {
    std::vector<std::pair<std::string, std::optional<double>>> metrics;
    for (const program::Metric& metric : result.metrics.entries)
      metrics.emplace_back(metric.name, metric.value);
    with_python([&] {
      (*see)(result.round, metrics, nb::cpp_function([weights] { return by_name(weights); }));
    });
  };
}

void make_options(RunOptions* self, const fs::path& folder, bool resume, int threads,
                  const std::string& engine, const std::string& device,
                  const std::string& tensorflow, const XlaOptions& xla) {
  new (self) RunOptions{
      .folder = folder,
      .threads = threads,
      .resume = resume,
      .ranks = current_ranks(),
      .engine = {.kind = engine, .device = device, .tensorflow = {tensorflow}, .xla = xla}};
}

RunOptions telling(RunOptions options, Console& console) {
  options.engine.on_notice = [&console](const std::string& notice) {
    console.warnings << notice << std::endl;
  };
  return options;
}

void train(const Setting& settings, const Given& given, const RunOptions& options,
           nb::callable print, nb::callable warn) {
  Console console(std::move(print), std::move(warn));
  const RunOptions own = telling(options, console);
  const Running running;
  const program::RunEnd end = program::run_experiment(program::read_experiment(settings, given),
                                                      own, console.out, console.warnings);
  if (end == program::RunEnd::kStopped) throw RankStopped();
}

/// A name, what has its tracer, and a function that tells whether it takes an argument.
using OwnAlgorithms = std::vector<std::tuple<std::string, Given, nb::callable>>;

void sweep(const Setting& settings, const Given& given, const OwnAlgorithms& algorithms,
           const RunOptions& options, nb::callable print, nb::callable warn) {
  program::Sweep all{.settings = settings, .given = given};
  for (const auto& [name, holder, function] : algorithms) {
    const auto takes = [ask = share(function)](const std::string& argument) {
      return with_python([&] { return nb::cast<bool>((*ask)(to_text(argument))); });
    };
    all.algorithms[name] = {holder.tracers.algorithm, takes};
  }
  Console console(std::move(print), std::move(warn));
  const RunOptions own = telling(options, console);
  const Running running;
  const program::RunEnd end =
      report::run_sweep_with_report(all, own, console.out, console.warnings);
  if (end == program::RunEnd::kStopped) throw RankStopped();
}

std::vector<std::pair<std::string, std::vector<std::string>>> sweep_points(const fs::path& folder) {
  std::vector<std::pair<std::string, std::vector<std::string>>> points;
  const std::vector<program::SweepPoint> record = program::read_sweep_record(folder).value();
  for (const program::SweepPoint& point : record) points.emplace_back(point.name, point.folders);
  return points;
}

}  // namespace

void bind_run(nb::module_& module) {
  nb::class_<Given>(module, "Given")
      .def(nb::init<>())
      .def("set_data", [](Given& given, const program::DataSettings& data) { given.data = data; })
      .def_rw("data_file", &Given::data_file)
      .def("set_model", [](Given& given, const fs::path& file) { given.model = file; })
      .def("set_algorithm", set_algorithm)
      .def("set_definition", set_definition)
      .def("set_aggregator",
           [](Given& given, const aggregators::Factory& factory) {
             given.tracers.aggregator = factory;
           })
      .def_rw("chooses_cohorts", &Given::chooses_cohorts);
  nb::class_<RunOptions>(module, "Options")
      .def("__init__", make_options)
      .def("set_cohort", set_cohort)
      .def("set_on_round", set_on_round);
  module.attr("MODEL_FILE") = program::layout::kTracedModel;
  module.def("train", train);
  module.def("sweep", sweep);
  module.def("sweep_points", sweep_points);
  module.def("prepare_for_sites", program::prepare_for_sites, nb::call_guard<Running>());
  module.def("read_model", [](const fs::path& path) { return by_name(program::read_model(path)); });
  module.def("check_model_is_shared", [](const fs::path& folder) {
    const Setting top = program::read_settings(folder / program::layout::kExperiment);
    program::check_model_is_shared(program::read_traits(top["train"]), folder);
  });
  module.def("read_own_model", [](const fs::path& folder, const nb::bytes& id) {
    const std::string client(view_of(id));
    std::ostringstream notices;
    const Running running;
    const Value tensors = program::exported_tensors({.source = folder}, client, notices);
    return std::pair(by_name(tensors), notices.str());
  });
  module.def("tensor_names", program::tensor_names);
}

}  // namespace hansa::python
