// Internal. The optimizers that an experiment file and Python ask for by name.
#pragma once

#include <functional>
#include <vector>

#include "hansa/base/declaration.h"
#include "hansa/learning/optimizers.h"

namespace hansa::learning {

struct OptimizerDef {
  /// Its first parameter is the number `learning_rate`, which schedules set. All have defaults.
  declared::Declaration declaration;
  /// Throws a `ValueError` that names a parameter that is out of range.
  std::function<Optimizer(const declared::Values&)> make;
};

const std::vector<OptimizerDef>& optimizer_defs();

}  // namespace hansa::learning
