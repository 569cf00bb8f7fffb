#include "hansa/learning/constraints.h"

#include "hansa/local/leafwise.h"

namespace hansa::learning {

Subset reached_weights(const Model& model) {
  const Type& trainable = model.weights["trainable"];
  std::vector<bool> chosen(trainable.leaf_count(), true);
  if (model.unreached) {
    const std::set<std::string> names = model.unreached();
    for (size_t index = 0; index < chosen.size(); ++index)
      chosen[index] = !names.contains(model.weight_names.at(index));
  }
  return {trainable, std::move(chosen)};
}

bool has_constraints(const Model& model) {
  return !model.constraints.empty() || (model.unreached && !model.unreached().empty());
}

Symbols constrain(const Model& model, const Symbols& before, const Symbols& after) {
  std::vector<Symbol> leaves = after.leaves();
  for (const auto& [name, constraint] : model.constraints) {
    Symbol& weight = leaves.at(constrained_index(model, name));
    weight = constraint(weight);
  }
  const Subset reached = reached_weights(model);
  return reached.replace(before, reached.of(after.with_leaves(leaves)));
}

Optimizer with_constraints(const Optimizer& inner, const Model& model, const Subset& updated) {
  if (updated.empty() || !has_constraints(model)) return inner;
  Optimizer outer = inner;
  outer.next = [=](const Symbols& state, const Symbols& weights, const Symbols& gradients) {
    const OptimizerStep step = inner.next(state, weights, gradients);
    // A constraint reads only its own weight, so zeros can stand for those that are not updated.
    const Symbols zeros = leafwise::zeros(weights.leaves()[0].graph(), model.weights["trainable"]);
    return OptimizerStep{step.state, updated.of(constrain(model, updated.replace(zeros, weights),
                                                          updated.replace(zeros, step.weights)))};
  };
  return outer;
}

}  // namespace hansa::learning
