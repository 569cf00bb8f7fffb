// Internal. A lowered graph with its plans, one for each set of argument shapes.
#pragma once

#include "hansa/engine/program.h"

namespace hansa::engine {

CallablePtr make_executable(Program program, bool optimized);

}  // namespace hansa::engine
