// Keeps a model's weights within its `constraints`, and holds those still that are `unreached`.
#pragma once

#include "hansa/learning/optimizers.h"
#include "hansa/learning/roles.h"

namespace hansa::learning {

/// The trainable weights to which the loss gives a gradient.
Subset reached_weights(const Model& model);

/// Whether `constrain` may change any weight.
bool has_constraints(const Model& model);

/// All of the model's trainable weights, once a step has taken them from `before` to `after`: each
/// within its constraint or, if it is unreached, as it was.
Symbols constrain(const Model& model, const Symbols& before, const Symbols& after);

/// For the model's trainable weights in `updated`: each step of `inner`, and then `constrain`.
Optimizer with_constraints(const Optimizer& inner, const Model& model, const Subset& updated);

}  // namespace hansa::learning
