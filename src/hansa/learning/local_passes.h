// One pass over a client's batches: the unplaced computations that algorithms are made of. `W` is
// the model's weights, `B` its batch and `T` its totals.
#pragma once

#include "hansa/language/computation.h"
#include "hansa/learning/optimizers.h"
#include "hansa/learning/roles.h"

namespace hansa::learning {

/// `(<W,O,B*> -> <weights=W,optimizer=O,totals=T,examples=int64>)`: a step of the optimizer, whose
/// state is `O`, on each batch. It changes the trainable weights in `trained`, within the model's
/// constraints.
Computation training_pass(const Model& model, const Optimizer& optimizer, const Subset& trained);

/// `(<W,B*> -> <gradients,non_trainable,totals=T,examples=int64>)`: the mean, over the examples, of
/// the gradients of the trainable weights in `trained`. They are zero if there is no example.
/// Throws a `ValueError` if the model's forward pass changes trainable weights.
Computation gradient_pass(const Model& model, const Subset& trained);

/// `(<W,B*> -> T)`, with the model not in training.
Computation evaluation_pass(const Model& model);

}  // namespace hansa::learning
