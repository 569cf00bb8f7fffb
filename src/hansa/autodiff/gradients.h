// Reverse-mode differentiation of a graph under construction.
#pragma once

#include <span>
#include <vector>

#include "hansa/graph/builder.h"

namespace hansa {

/// Adds the nodes that compute the gradient of the sum of `y`'s elements with respect to each of
/// `xs`, which is zeros for one that `y` does not depend on. Gradients flow through floating-point
/// tensors, lists and variables, and the result can be differentiated again. A loop, a branch or a
/// call on the way may become a call with further outputs. Throws a `ValueError` that names any
/// node through which a dependence cannot be followed.
std::vector<Symbol> gradients(const Symbol& y, std::span<const Symbol> xs);

}  // namespace hansa
