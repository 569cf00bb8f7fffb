// Internal. Parts of the ops that have both a float32 kernel and a formula.
#pragma once

#include "hansa/graph/builder.h"

namespace hansa::internal {

bool is_float32_or_64(DType dtype);

/// The gradient rule that differentiates the formula.
std::function<std::vector<Symbol>(const GradientContext&)> gradient_of(const OpFormula& formula);

/// The formula of an op that takes the inputs of `forward` and then its only output's gradient, and
/// gives the gradients of the first `count` inputs.
OpFormula backward_of(const OpFormula& forward, size_t count);

/// Says that the tensor has that rank, and gives its sizes as int32 scalars.
std::vector<Symbol> sizes_of(const Symbol& x, int rank);

}  // namespace hansa::internal
