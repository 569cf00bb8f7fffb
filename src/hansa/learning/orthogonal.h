// Internal. The first value of a recurrent kernel.
#pragma once

#include "hansa/graph/builder.h"

namespace hansa::learning::internal {

/// A uniformly drawn matrix with orthonormal rows. It must be at least three times as wide as high.
Symbol orthogonal(const GraphBuilder& graph, const Shape& shape);

}  // namespace hansa::learning::internal
