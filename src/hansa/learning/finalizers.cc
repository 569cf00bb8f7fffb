#include "hansa/learning/finalizers.h"

#include "hansa/language/federated.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"

namespace hansa::learning {

FinalizerProcess build_apply_optimizer_finalizer(const Optimizer& optimizer, const Type& weights,
                                                 const std::optional<Subset>& updated) {
  const Subset subset = updated.value_or(Subset(weights["trainable"]));
  if (subset.empty()) throw ValueError("there is nothing to train: no weight is trainable");
  const Computation first = local_computation(
      [&](const GraphBuilder& graph) { return optimizer.initial_state(graph, subset.type()); });
  const Type& state_type = first.type().result();

  const auto step = [&](const Symbols& state, const Symbols& all, const Symbols& update) {
    const Symbols old_weights = subset.of(all["trainable"]);
    const OptimizerStep next = optimizer.next(state, old_weights, update);
    const Symbol accepted = leafwise::all_finite(
        update.leaves()[0].graph(), Symbols::tuple({update, next.weights, next.state}));
    const Symbols trainable =
        subset.replace(all["trainable"], leafwise::where(accepted, next.weights, old_weights));
    return Symbols{
        {"state", leafwise::where(accepted, next.state, state)},
        {"result", leafwise::with_field(all, "trainable", trainable)},
        {"measurements", {{"update_non_finite", cast(logical_not(accepted), DType::kInt32)}}}};
  };
  const Computation apply =
      local_computation(Type::tuple({state_type, weights, subset.type()}), step);
  const auto next = [&](const Traced& arguments) {
    const Traced output = federated_map(
        apply, Traced::tuple({arguments["state"], arguments["weights"], arguments["update"]}));
    return measured_output(output["state"], output["result"], output["measurements"]);
  };

  const Computation get = local_computation(state_type, optimizer.get_hparams);
  return {federated_computation([&] { return federated_eval(first, kServer); }),
          federated_computation({{"state", at_server(state_type)},
                                 {"weights", at_server(weights)},
                                 {"update", at_server(subset.type())}},
                                next),
          Hparams{get, local_computation({{"state", state_type}, {"hparams", get.type().result()}},
                                         optimizer.set_hparams)}};
}

}  // namespace hansa::learning
