// Internal. The reverse of `expand_formulas`, for graphs that TensorFlow has traced.
#pragma once

#include "hansa/graph/graph.h"
#include "hansa/graph/op.h"

namespace hansa::engine {

/// TensorFlow cannot trace an op of Hansa's own, but a function can say that it `_implements` one,
/// and with which attributes. If it takes and gives float32, its body becomes that op.
Subgraph adopt_ops(const Subgraph& subgraph, const OpRegistry& ops);

}  // namespace hansa::engine
