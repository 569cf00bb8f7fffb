// Internal. For passes that give an instruction an input which is computed after it.
#pragma once

#include "hansa/engine/program.h"

namespace hansa::engine {

/// For each value, whether it can be had before all products, since it depends on none, nor on
/// anything stateful. Labels and masks are such.
std::vector<bool> find_early_values(const Program& program);

/// Moves each instruction that stands after a reader of its outputs to just before the first.
void restore_order(Program& program);

}  // namespace hansa::engine
