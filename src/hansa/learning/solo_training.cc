#include "hansa/learning/solo_training.h"

#include "hansa/language/federated.h"
#include "hansa/learning/client_work.h"
#include "hansa/learning/local_passes.h"
#include "hansa/local/leafwise.h"

namespace hansa::learning {
namespace {

/// The tensors that training changes, by name.
class OwnWeights {
 public:
  OwnWeights(const Model& model, const WeightRoles& roles) : subset_(choose(model, roles)) {
    const std::vector<Type> leaves = model.weights.leaves();
    std::vector<Field> fields;
    for (size_t index = 0; index < leaves.size(); ++index) {
      if (subset_.has(index)) fields.push_back({model.weight_names.at(index), leaves[index]});
    }
    type_ = Type::structure(std::move(fields));
  }

  const Type& type() const { return type_; }
  Symbols of(const Symbols& weights) const {
    return Symbols::from_leaves(subset_.of(weights).leaves(), type_);
  }
  /// The server's weights, with the client's in their place once it has trained.
  Symbols in(const Symbols& weights, const Symbols& state) const {
    return subset_.replace(weights,
                           leafwise::where(state["trained"], state["own_weights"], of(weights)));
  }

 private:
  static Subset choose(const Model& model, const WeightRoles& roles) {
    const size_t trainable = model.weights["trainable"].leaf_count();
    std::vector<bool> chosen;
    for (size_t index = 0; index < model.weights.leaf_count(); ++index) {
      chosen.push_back(index < trainable ? roles.trained.has(index)
                                         : roles.statistics.has(index - trainable));
    }
    return {model.weights, std::move(chosen)};
  }

  Subset subset_;
  Type type_;
};

/// With `own`, clients keep their weights and send no update.
ClientWorkProcess unbroken_descent(const Model& model, const TrainingOptions& options,
                                   WeightRoles roles, const std::optional<OwnWeights>& own) {
  refuse_local(roles, "training alone");
  const ClientRates rates(options, roles.trained.type());
  const Computation pass = training_pass(model, options.client_optimizer, roles.trained);

  ClientRule rule{at_server_from([&](const GraphBuilder& graph) { return rates.initial(graph); })};
  rule.initial_memory = local_computation([&](const GraphBuilder& graph) {
    return Symbols{
        {"trained", graph.constant(Tensor::scalar(false))},
        {"optimizer", options.client_optimizer.initial_state(graph, roles.trained.type())},
        {"own_weights", own ? leafwise::zeros(graph, own->type()) : Symbols()}};
  });
  rule.message = [&](const Symbols& state) { return rates.hparams(state); };
  rule.passes = [&](const Traced& weights, const Traced& message, const Traced& batches,
                    const Traced& memory) {
    const Traced start = compute({weights, message, memory}, [&](const Symbols& in) {
      return Symbols::tuple(
          {own ? own->in(in[0], in[2]) : in[0], rates.apply(in[2]["optimizer"], in[1])});
    });
    return pass(start[0], start[1], batches);
  };
  rule.conclude = [&](const Symbols& weights, const Symbols&, const Symbols& last) {
    Outcome outcome = own ? Outcome{.non_trainable = weights["non_trainable"]}
                          : change_between(roles, weights, last["weights"]);
    outcome.memory = {{"trained", weights.leaves()[0].graph().constant(Tensor::scalar(true))},
                      {"optimizer", last["optimizer"]},
                      {"own_weights", own ? own->of(last["weights"]) : Symbols()}};
    return outcome;
  };
  rule.advance = [&](const Traced& state, const Traced&, const Traced&) {
    return compute({state}, [&](const Symbols& in) { return rates.advance(in[0]); });
  };
  if (own) {
    const Type& statistics = model.weights["non_trainable"];
    roles.statistics = {statistics, std::vector(statistics.leaf_count(), false)};
  }
  return build_client_work(model, roles, options, rule);
}

FinalizerProcess idle_finalizer(const Type& weights_type) {
  const auto next = [](const Traced& state, const Traced& weights, const Traced&) {
    return measured_output(state, weights,
                           federated_value(Traced{{"update_non_finite", 0}}, kServer));
  };
  return {stateless_initialize(), federated_computation({{"state", at_server(Type())},
                                                         {"weights", at_server(weights_type)},
                                                         {"update", at_server(Type())}},
                                                        next)};
}

}  // namespace

LearningProcess build_local_training(const Model& model, const TrainingOptions& options) {
  const WeightRoles roles = assign_roles(model, options.roles);
  return compose_learning_process(
      local_computation(model.initial_weights), build_broadcast_process(model.weights),
      unbroken_descent(model, options, roles, OwnWeights(model, roles)),
      aggregators::mean().create(Type(), DType::kFloat32), idle_finalizer(model.weights));
}

std::function<Symbols(const Symbols&, const Symbols&)> own_model(const Model& model,
                                                                 const RoleRule& roles) {
  return [own = OwnWeights(model, assign_roles(model, roles))](
             const Symbols& weights, const Symbols& state) { return own.in(weights, state); };
}

LearningProcess build_central_training(const Model& model, const TrainingOptions& options) {
  const TrainingOptions alone = {.client_optimizer = options.client_optimizer,
                                 .client_learning_rate = options.client_learning_rate,
                                 .weighting = ClientWeighting::kUniform,
                                 .roles = options.roles,
                                 .report = options.report};
  return compose_training(
      model, unbroken_descent(model, alone, assign_roles(model, options.roles), std::nullopt),
      alone);
}

}  // namespace hansa::learning
