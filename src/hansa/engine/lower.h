// Internal.
#pragma once

#include "hansa/engine/program.h"
#include "hansa/graph/graph.h"

namespace hansa::engine {

/// A back end's way from a lowered function to something that runs.
using Finish = std::function<CallablePtr(Program)>;

/// The nodes that the outputs, the targets and the init op need, checked against their ops and put
/// in an order that honours every data and control edge. Throws a `ValueError` that lists all the
/// ops that cannot run, those of functions too.
///
/// Calls are inlined, with their control outputs and stateful nodes. Any other function is loaded
/// once, by `finish`. A reference variable becomes a handle, which is read
/// just before each node that wants its value.
Program lower(const Subgraph& given, const OpRegistry& ops, const Finish& finish);

}  // namespace hansa::engine
