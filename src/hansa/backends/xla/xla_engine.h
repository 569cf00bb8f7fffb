// Internal. The engine that compiles with XLA.
#pragma once

#include "hansa/compiler/accelerator.h"
#include "hansa/engine/engine_options.h"
#include "hansa/graph/graph.h"

namespace hansa::xla {

/// For comparisons: runs a graph on the device, all at once for the clients with these random keys.
/// Gives nothing if one fails a check. Throws `Unlowerable`, where the engine would turn to the
/// host.
std::optional<std::vector<compiler::Column>> run_together(
    const EngineOptions& options, const Subgraph& subgraph, std::span<const uint64_t> keys,
    std::span<const compiler::Column> arguments);

}  // namespace hansa::xla
