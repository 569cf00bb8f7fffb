// A model whose weights are in the layouts that it hints at, for a loop over batches.
#pragma once

#include <vector>

#include "hansa/learning/model.h"

namespace hansa::learning {

/// Whether any of its layouts is not plain.
bool has_layouts(const Model& model);

// Between `model.weights` and those of `laid_model(model)`.
Symbols laid_weights(const Model& model, const Symbols& weights);
Symbols shown_weights(const Model& model, const Symbols& laid);

/// The same function of weights that are laid out. Its gradients are too, and it has no hints.
Model laid_model(const Model& model);

}  // namespace hansa::learning
