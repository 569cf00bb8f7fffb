// Internal. Instructions on single numbers, several of which run as one.
#pragma once

#include <span>

#include "hansa/engine/program.h"

namespace hansa::engine {

inline constexpr size_t kMostScalarSteps = 48;

/// Whether it is the arithmetic of counters, totals or flags, which cannot fail.
bool is_scalar_step(const Program& program, const Instruction& instruction);

/// Runs such `members` in order, to the same bits. It stores only `outputs`.
Instruction scalars_instruction(const Program& program, std::span<const Instruction> members,
                                const std::vector<Id>& outputs);

}  // namespace hansa::engine
