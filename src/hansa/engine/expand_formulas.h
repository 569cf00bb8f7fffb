// Internal. For an engine that has only TensorFlow's ops.
#pragma once

#include "hansa/graph/graph.h"
#include "hansa/graph/op.h"

namespace hansa::engine {

enum class Expansion {
  kAll,
  /// Leaves what the native engine has kernels for: all that is in float32.
  kOtherThanFloat32,
};

/// The same computation, in which a node whose op has a formula, or that multiplies in bfloat16,
/// calls a function of plainer ops. Those in functions do too.
Subgraph expand_formulas(const Subgraph& subgraph, const OpRegistry& ops, Expansion which);

}  // namespace hansa::engine
