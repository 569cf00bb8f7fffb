// Mixed precision.
#pragma once

#include "hansa/learning/model.h"

namespace hansa::learning {

/// The model whose float32 matrix products, and those of its gradients, round their operands to
/// bfloat16. Sums, weights and all else stay float32. Throws a `ValueError` if it has no product.
Model in_bfloat16(const Model& model);

}  // namespace hansa::learning
