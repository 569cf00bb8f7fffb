// Internal. The kernel of fused elementwise instructions.
#pragma once

#include <vector>

#include "hansa/engine/program.h"

namespace hansa::engine {

/// One instruction that does the work of `members`, which are static float32 elementwise
/// instructions in order, with results of one shape, whose inputs have that many elements or one.
/// `outputs` are the results that are needed outside.
Instruction chain_instruction(const Program& program,
                              const std::vector<const Instruction*>& members,
                              const std::vector<Id>& outputs);

/// The most members that one chain may have.
inline constexpr size_t kLongestChain = 24;

}  // namespace hansa::engine
