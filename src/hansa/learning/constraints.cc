#include "hansa/learning/constraints.h"

#include "hansa/local/leafwise.h"

namespace hansa::learning {

Symbols constrain(const Model& model, const Symbols& trainable) {
  std::vector<Symbol> leaves = trainable.leaves();
  for (const auto& [name, constraint] : model.constraints) {
    Symbol& weight = leaves.at(constrained_index(model, name));
    weight = constraint(weight);
  }
  return trainable.with_leaves(leaves);
}

Optimizer with_constraints(const Optimizer& inner, const Model& model, const Subset& updated) {
  if (model.constraints.empty() || updated.empty()) return inner;
  Optimizer outer = inner;
  outer.next = [=](const Symbols& state, const Symbols& weights, const Symbols& gradients) {
    const OptimizerStep step = inner.next(state, weights, gradients);
    // A constraint reads only its own weight, so zeros can stand for those that are not updated.
    const Symbols zeros = leafwise::zeros(weights.leaves()[0].graph(), model.weights["trainable"]);
    return OptimizerStep{step.state,
                         updated.of(constrain(model, updated.replace(zeros, step.weights)))};
  };
  return outer;
}

}  // namespace hansa::learning
