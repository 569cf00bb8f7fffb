// Internal. The gradient rules of the ops that call functions.
//
// The backward pass computes again whatever is pure. The rest, such as a loop's states, a dataset's
// elements, random draws and what variables held, is kept by the forward pass. For that a rule
// turns its node into a call that gives the same outputs, and then the kept tensors.
#pragma once

#include <vector>

#include "hansa/graph/builder.h"

namespace hansa::internal {

std::vector<Symbol> call_gradient(const GradientContext& context);
/// Of `If` and `Case`.
std::vector<Symbol> branch_gradient(const GradientContext& context);
/// Of `While` and `ReduceDataset`.
std::vector<Symbol> loop_gradient(const GradientContext& context);

}  // namespace hansa::internal
