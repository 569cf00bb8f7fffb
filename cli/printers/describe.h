// What `hansa inspect` and `hansa run` show, as text for people.
#pragma once

#include <string>
#include <vector>

#include "hansa/graph/graph.h"
#include "hansa/ir/expr.h"
#include "hansa/types/value.h"

namespace hansa::cli {

/// The compiled tensor graphs in a computation, each once, in order of first use.
std::vector<Expr> local_computations_in(const Expr& computation);

/// The type, the program, the stages, what crosses the network, and each local computation.
std::string describe(const Expr& computation);

/// The counts of nodes, functions, variables, ops and devices.
std::string describe(const Graph& graph);

/// One line, such as `<a=1,b={2,3}>`. It shows the first 32 elements of each tensor, sequence and
/// cohort, so an endless sequence is fine.
std::string describe(const Value& value);

}  // namespace hansa::cli
