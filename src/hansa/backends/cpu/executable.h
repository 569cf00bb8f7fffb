// Internal. A lowered graph with its plans, one for each set of argument shapes.
#pragma once

#include "hansa/engine/program.h"

namespace hansa::engine {

/// `activation_bytes` is as in `NativeOptions`.
CallablePtr make_executable(Program program, bool optimized, int64_t activation_bytes = 0);

}  // namespace hansa::engine
