// FedAvg, and FedProx, which differs from it only in its gradients.
#include "hansa/learning/algorithms.h"
#include "hansa/learning/checks.h"
#include "hansa/learning/client_work.h"
#include "hansa/learning/local_passes.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"

namespace hansa::learning {
namespace {

/// Its state is `<optimizer,anchor>`, and it pulls the weights towards the anchor.
Optimizer proximal(const Optimizer& inner, double strength) {
  return {
      [=](const GraphBuilder& graph, const Type& weights) {
        return Symbols{{"optimizer", inner.initial_state(graph, weights)},
                       {"anchor", leafwise::zeros(graph, weights)}};
      },
      [=](const Symbols& state, const Symbols& weights, const Symbols& gradients) {
        const Symbols pulled =
            map_leaves(gradients, leafwise::subtract(weights, state["anchor"]),
                       [&](const Symbol& g, const Symbol& drift) { return g + strength * drift; });
        const OptimizerStep step = inner.next(state["optimizer"], weights, pulled);
        return OptimizerStep{leafwise::with_field(state, "optimizer", step.state), step.weights};
      }};
}

/// FedProx, if there is a strength. As in TFF, its hyperparameters are not part of the state.
ClientWorkProcess local_descent(const Model& model, const TrainingOptions& options,
                                std::optional<double> strength) {
  const WeightRoles roles = assign_roles(model, options.roles);
  const ClientRates rates(options, roles.trained.type());
  const bool has_local = !roles.local.empty();
  const bool pulls = strength.value_or(0) > 0;
  const bool stateless = strength && !options.client_learning_rate;
  const Computation pass = training_pass(
      model, pulls ? proximal(options.client_optimizer, *strength) : options.client_optimizer,
      roles.trained);

  ClientRule rule{at_server_from(
      [&](const GraphBuilder& graph) { return stateless ? Symbols() : rates.initial(graph); })};
  rule.message = [&](const Symbols& state) { return rates.hparams(state); };
  rule.passes = [&](const Traced& weights, const Traced& message, const Traced& batches,
                    const Traced& memory) {
    const Traced own = !has_local ? weights : compute({weights, memory}, [&](const Symbols& in) {
      return with_local_weights(roles, in[0], in[1]);
    });
    const Traced state = compute({own, message}, [&](const Symbols& in) {
      Symbols first = rates.start(in[0].leaves()[0].graph(), in[1]);
      if (!pulls) return first;
      return Symbols{{"optimizer", first}, {"anchor", roles.trained.of(in[0]["trainable"])}};
    });
    return pass(own, state, batches);
  };
  rule.conclude = [&](const Symbols& weights, const Symbols&, const Symbols& last) {
    Outcome outcome = change_between(roles, weights, last["weights"]);
    if (has_local) outcome.memory = keep_local_weights(roles, last["weights"]);
    return outcome;
  };
  rule.advance = [&](const Traced& state, const Traced&, const Traced&) {
    return compute({state}, [&](const Symbols& in) { return rates.advance(in[0]); });
  };
  if (has_local) rule.initial_memory = initial_local_weights(roles);
  if (!strength && !options.client_learning_rate) {
    const Type& hparams = rule.initialize.type().result().member();
    rule.hparams = {federated_computation(hparams, [](const Traced& state) { return state; }),
                    federated_computation({{"state", hparams}, {"hparams", hparams}},
                                          [](const Traced&, const Traced& next) { return next; })};
  }
  return build_client_work(model, roles, options, rule);
}

}  // namespace

ClientWorkProcess fed_avg_client_work(const Model& model, const TrainingOptions& options) {
  return local_descent(model, options, std::nullopt);
}

ClientWorkProcess fed_prox_client_work(const Model& model, double strength,
                                       const TrainingOptions& options) {
  check_non_negative("proximal_strength", strength);
  return local_descent(model, options, strength);
}

LearningProcess build_fed_avg(const Model& model, const TrainingOptions& options) {
  return compose_training(model, fed_avg_client_work(model, options), options);
}

LearningProcess build_fed_prox(const Model& model, double strength,
                               const TrainingOptions& options) {
  return compose_training(model, fed_prox_client_work(model, strength, options), options);
}

LearningProcess build_weighted_fed_avg(const Model& model, const Optimizer& client_optimizer,
                                       const Optimizer& server_optimizer) {
  return build_fed_avg(
      model, {.client_optimizer = client_optimizer, .server_optimizer = server_optimizer});
}

}  // namespace hansa::learning
