// Training in which the examples of some classes count for more.
#pragma once

#include <vector>

#include "hansa/learning/model.h"

namespace hansa::learning {

/// `batch` if it is `<x,y,w>`, and for `<x,y>` that with `w=float32[?]`.
Type with_weight_field(const Type& batch);

/// A model for `batch`, from one for `with_weight_field(batch)`. In training, an example's weight
/// is its `w`, or 1, times `weights[y]`. Evaluation uses `w` alone.
///
/// `y` is one number for each example. If it is not a class, nor negative, nor the label that the
/// model ignores, it fails the step that meets it.
Model with_class_weights(const Model& model, const Type& batch, const std::vector<float>& weights);

}  // namespace hansa::learning
