// The learning templates and algorithms. A process crosses as the list of its computations.
#include "bindings/learning.h"

#include "hansa/learning/algorithms.h"
#include "hansa/learning/evaluation.h"
#include "hansa/learning/finalizers.h"
#include "hansa/learning/local_passes.h"

namespace hansa::python {
namespace {

using namespace learning;

/// Checks the types, and adds the default functions for the hyperparameters.
template <typename Process>
Parts complete(const Parts& parts) {
  return parts_of(process_of<Process>(parts));
}

TrainingOptions training_options(
    const Optimizer& client_optimizer, const Optimizer& server_optimizer,
    const std::optional<Expr>& client_learning_rate, ClientWeighting weighting,
    const std::optional<aggregators::Factory>& aggregator, const std::optional<Parts>& distributor,
    const std::optional<Expr>& metrics_aggregator, const RoleRule& roles, bool per_client) {
  TrainingOptions options{.client_optimizer = client_optimizer,
                          .server_optimizer = server_optimizer,
                          .weighting = weighting,
                          .aggregator = aggregator.value_or(aggregators::mean()),
                          .distributor = process_of<DistributionProcess>(distributor),
                          .metrics_aggregator = computation_of(metrics_aggregator),
                          .roles = roles,
                          .report = per_client ? ClientReport::kMetrics : ClientReport::kNothing,
                          .report_may_bypass_privacy = false};
  if (client_learning_rate) {
    options.client_learning_rate = [rate =
                                        Computation(*client_learning_rate)](const Symbol& round) {
      return splice(rate, Symbols(round), round.graph()).symbol();
    };
  }
  return options;
}

void bind_learning_templates(nb::module_& m) {
  m.def("distribution_process", complete<DistributionProcess>);
  m.def("client_work_process", complete<ClientWorkProcess>);
  m.def("finalizer_process", complete<FinalizerProcess>);
  m.def("learning_process", complete<LearningProcess>);
  m.def("broadcast_process",
        [](const Type& weights) { return parts_of(build_broadcast_process(weights)); });
  m.def("apply_optimizer_finalizer", [](const Optimizer& optimizer, const Type& weights) {
    return parts_of(build_apply_optimizer_finalizer(optimizer, weights));
  });
  m.def("compose", [](const Computation& weights, const Parts& distributor, const Parts& work,
                      const Parts& aggregator, const Parts& finalizer) {
    return parts_of(compose_learning_process(
        weights, process_of<DistributionProcess>(distributor), process_of<ClientWorkProcess>(work),
        process_of<AggregationProcess>(aggregator), process_of<FinalizerProcess>(finalizer)));
  });
}

void bind_algorithms(nb::module_& m) {
  nb::enum_<Role>(m, "Role")
      .value("averaged", Role::kAveraged)
      .value("local", Role::kLocal)
      .value("frozen", Role::kFrozen);
  m.def("weights_matching", weights_matching);
  nb::enum_<ClientWeighting>(m, "Weighting")
      .value("NUM_EXAMPLES", ClientWeighting::kExamples)
      .value("UNIFORM", ClientWeighting::kUniform)
      .value("EXAMPLES_UNLESS_PRIVATE", ClientWeighting::kExamplesUnlessPrivate);
  const nb::class_<TrainingOptions> options_class(m, "TrainingOptions");
  m.def("training_options", training_options, "client_optimizer"_a, "server_optimizer"_a,
        "client_learning_rate"_a.none(), "weighting"_a, "aggregator"_a.none(),
        "distributor"_a.none(), "metrics_aggregator"_a.none(), "roles"_a, "per_client"_a);

  using Options = const TrainingOptions&;
  m.def("fed_avg_client_work", [](const Model& model, Options options) {
    return parts_of(fed_avg_client_work(model, options));
  });
  m.def("fed_avg", [](const Model& model, Options options) {
    return parts_of(build_fed_avg(model, options));
  });
  m.def("fed_sgd", [](const Model& model, Options options) {
    return parts_of(build_fed_sgd(model, options));
  });
  m.def("fed_prox", [](const Model& model, Options options, double strength) {
    return parts_of(build_fed_prox(model, strength, options));
  });
  m.def(
      "mime_lite",
      [](const Model& model, Options options, const std::optional<aggregators::Factory>& mean) {
        return parts_of(build_mime_lite(model, options, mean));
      },
      "model"_a, "options"_a, "gradient_aggregator"_a.none());
  m.def("scaffold", [](const Model& model, Options options, int64_t population) {
    return parts_of(build_scaffold(model, population, options));
  });
  m.def("evaluation_pass", evaluation_pass);
  m.def(
      "fed_eval",
      [](const Model& model, const std::optional<Parts>& distributor,
         const std::optional<Parts>& metrics) {
        return parts_of(build_fed_eval(model, process_of<DistributionProcess>(distributor),
                                       process_of<AggregationProcess>(metrics)));
      },
      "model"_a, "distributor"_a.none(), "metrics"_a.none());
  m.def(
      "evaluation",
      [](const Model& model, const std::optional<Expr>& metrics, bool per_client,
         const std::optional<RoleRule>& roles) {
        return build_evaluation(model,
                                {computation_of(metrics), per_client, roles.value_or(RoleRule())});
      },
      "model"_a, "metrics"_a.none(), "per_client"_a, "roles"_a.none());
}

}  // namespace

void bind_learning(nb::module_& m) {
  bind_learning_models(m);
  bind_learning_templates(m);
  bind_algorithms(m);
  bind_learning_variants(m);
}

}  // namespace hansa::python
