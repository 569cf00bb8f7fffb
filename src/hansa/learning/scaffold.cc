#include "hansa/aggregators/guards.h"
#include "hansa/language/federated.h"
#include "hansa/learning/algorithms.h"
#include "hansa/learning/checks.h"
#include "hansa/learning/client_work.h"
#include "hansa/learning/local_passes.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"

namespace hansa::learning {
namespace {

/// Adds its state's `correction` to the gradients, and keeps their `sum` over `steps`.
Optimizer corrected(const Optimizer& inner) {
  return {[=](const GraphBuilder& graph, const Type& weights) {
            return Symbols{{"optimizer", inner.initial_state(graph, weights)},
                           {"correction", leafwise::zeros(graph, weights)},
                           {"sum", leafwise::zeros(graph, weights)},
                           {"steps", zeros(graph, {DType::kFloat64})}};
          },
          [=](const Symbols& state, const Symbols& weights, const Symbols& gradients) {
            const OptimizerStep step = inner.next(state["optimizer"], weights,
                                                  leafwise::add(gradients, state["correction"]));
            return OptimizerStep{{{"optimizer", step.state},
                                  {"correction", state["correction"]},
                                  {"sum", leafwise::add(state["sum"], gradients)},
                                  {"steps", state["steps"] + 1}},
                                 step.weights};
          }};
}

}  // namespace

ClientWorkProcess scaffold_client_work(const Model& model, int64_t population,
                                       const TrainingOptions& options) {
  check_count("population", population);
  const WeightRoles roles = assign_roles(model, options.roles);
  refuse_local(roles, "scaffold");
  const Type& trained = roles.trained.type();
  const AggregationProcess updates = create_aggregator(options, trained);
  refuse_privacy(options.aggregator, updates, "scaffold",
                 "its control variates would bypass the noise");
  // Only their true sum keeps the server's variate the mean of the clients', so none is clipped.
  const AggregationProcess adder =
      (aggregators::guards_of(updates).secure ? aggregators::wide_secure_sum() : aggregators::sum())
          .create(trained);
  const ClientRates rates(options, trained);
  const Optimizer optimizer = corrected(options.client_optimizer);
  const Computation pass = training_pass(model, optimizer, roles.trained);

  ClientRule rule{at_server_from([&](const GraphBuilder& graph) {
    return Symbols{{"rates", rates.initial(graph)}, {"control", leafwise::zeros(graph, trained)}};
  })};
  rule.initial_memory =
      local_computation([&](const GraphBuilder& graph) { return leafwise::zeros(graph, trained); });
  rule.message = [&](const Symbols& state) {
    const Symbols hparams = rates.hparams(state["rates"]);
    Symbols message = {{"hparams", hparams}, {"control", state["control"]}};
    if (!options.client_learning_rate) return message;
    return leafwise::with_field(message, "learning_rate", hparams["learning_rate"]);
  };
  rule.passes = [&](const Traced& weights, const Traced& message, const Traced& batches,
                    const Traced& control) {
    const Traced state = compute({message, control}, [&](const Symbols& in) {
      const GraphBuilder graph = in[1].leaves()[0].graph();
      const Symbols first = leafwise::with_field(optimizer.initial_state(graph, trained),
                                                 "optimizer", rates.start(graph, in[0]["hparams"]));
      return leafwise::with_field(first, "correction", leafwise::subtract(in[0]["control"], in[1]));
    });
    return pass(weights, state, batches);
  };
  rule.conclude = [&](const Symbols& weights, const Symbols& control, const Symbols& last) {
    Outcome outcome = change_between(roles, weights, last["weights"]);
    const Symbol steps = last["optimizer"]["steps"];
    outcome.memory =
        leafwise::where(steps > 0, leafwise::scale(last["optimizer"]["sum"], 1 / steps), control);
    outcome.extra = leafwise::subtract(outcome.memory, control);
    return outcome;
  };
  rule.advance = [&](const Traced& state, const Traced& changes, const Traced&) {
    const Traced total = adder.next(adder.initialize(), changes)["result"];
    return compute({state, total}, [&](const Symbols& in) {
      const Symbols& old = in[0]["control"];
      const Symbols fresh = map_leaves(old, in[1], [&](const Symbol& control, const Symbol& sum) {
        return control + sum / static_cast<double>(population);
      });
      const Symbol accepted = leafwise::all_finite(old.leaves()[0].graph(), fresh);
      return Symbols{{"rates", rates.advance(in[0]["rates"])},
                     {"control", leafwise::where(accepted, fresh, old)}};
    });
  };
  return build_client_work(model, roles, options, rule);
}

LearningProcess build_scaffold(const Model& model, int64_t population,
                               const TrainingOptions& options) {
  return compose_training(model, scaffold_client_work(model, population, options), options);
}

}  // namespace hansa::learning
