// Internal. The passes of `local_passes.h` for a model with layouts. Each lays the weights out
// before its first batch, and gives its results in the user's layouts.
#pragma once

#include "hansa/learning/local_passes.h"

namespace hansa::learning::internal {

Type state_type_of(const Optimizer& optimizer, const Type& weights);

/// The optimizer must be elementwise.
Computation laid_training_pass(const Model& model, const Optimizer& optimizer,
                               const Subset& trained);
Computation laid_gradient_pass(const Model& model, const Subset& trained);
Computation laid_evaluation_pass(const Model& model);

}  // namespace hansa::learning::internal
