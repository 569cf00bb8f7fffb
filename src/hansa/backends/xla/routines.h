// Internal. The routines of a staged program as programs for the device.
#pragma once

#include "hansa/backends/xla/graph.h"

namespace hansa::xla {

/// `graphs` has those of `program` that its stages call.
std::unique_ptr<compiler::Accelerator> make_accelerator(
    std::shared_ptr<Session> session, const compiler::StagedProgram& program,
    std::vector<std::shared_ptr<const Graph>> graphs);

}  // namespace hansa::xla
