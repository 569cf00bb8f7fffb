// Mixed precision.
#pragma once

#include "hansa/learning/model.h"

namespace hansa::learning {

/// The model whose float32 matrix products and convolutions, and those of its gradients, round
/// their operands to bfloat16. Sums, weights, depthwise convolutions and all else stay float32.
/// Throws a `ValueError` if it has neither.
Model in_bfloat16(const Model& model);

}  // namespace hansa::learning
