// Internal. The op that runs one of TFF's XLA computations.
#pragma once

#include "hansa/backends/xla/pjrt/client.h"
#include "hansa/graph/op.h"

namespace hansa::xla {

/// The built-in ops, and `XlaModule::kOp` on this client. It lives until the process ends.
const OpRegistry& ops_with_modules(const Client& client);

}  // namespace hansa::xla
