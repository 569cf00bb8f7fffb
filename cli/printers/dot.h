// Drawings in Graphviz's DOT language. Every name is quoted, so it is drawn as the text that it is.
#pragma once

#include <string>

#include "hansa/graph/graph.h"
#include "hansa/ir/expr.h"

namespace hansa::cli {

/// The flow of values, coloured by placement, with a frame around each lambda. A computation that
/// is one tensor graph is drawn as that graph.
std::string to_dot(const Expr& computation);

/// Control edges are dashed, and each function has a frame.
std::string to_dot(const Graph& graph);

}  // namespace hansa::cli
