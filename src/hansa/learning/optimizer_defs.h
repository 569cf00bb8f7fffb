// Internal. The optimizers that an experiment file and Python ask for by name.
#pragma once

#include <functional>
#include <vector>

#include "hansa/base/declaration.h"
#include "hansa/learning/optimizers.h"

namespace hansa::learning {

struct OptimizerDef {
  /// Its first parameter is the number `learning_rate`, which schedules set. None must be given.
  declared::Declaration declaration;
  /// Throws a `ValueError` that names a parameter that is out of range.
  std::function<Optimizer(const declared::Values&)> make;
};

/// Each has the parameters `weight_decay` and `clip_norm`.
const std::vector<OptimizerDef>& optimizer_defs();

/// What `with_weight_decay` makes of the gradients, for a scalar strength.
Symbols decayed_gradients(const Symbols& weights, const Symbols& gradients, const Symbol& strength);

}  // namespace hansa::learning
