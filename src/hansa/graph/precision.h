// Internal. Products that round their operands to bfloat16. Their sums and results stay float32.
#pragma once

#include "hansa/graph/builder.h"

namespace hansa::internal {

inline constexpr const char* kPrecision = "_precision";

/// Whether a product with these attributes does so.
bool is_in_bfloat16(const Attrs& attrs);

/// Makes the node such a product if it is a float32 product, and tells whether it is.
bool put_in_bfloat16(Node& node);
/// The same for the nodes from `first` on.
void put_in_bfloat16(const GraphBuilder& graph, size_t first);

}  // namespace hansa::internal
