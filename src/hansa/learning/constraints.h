// Keeps a model's weights within its `constraints`.
#pragma once

#include "hansa/learning/optimizers.h"
#include "hansa/learning/roles.h"

namespace hansa::learning {

/// All of the model's trainable weights, each after its constraint.
Symbols constrain(const Model& model, const Symbols& trainable);

/// For the model's trainable weights in `updated`: each step of `inner`, and then the constraints.
Optimizer with_constraints(const Optimizer& inner, const Model& model, const Subset& updated);

}  // namespace hansa::learning
