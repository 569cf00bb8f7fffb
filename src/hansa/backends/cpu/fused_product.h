// Internal. A matrix product or a convolution that has taken over the work of its neighbours. It
// keeps its op's attributes and first two inputs, and gains further inputs by role.
#pragma once

#include <optional>

#include "hansa/engine/program.h"

namespace hansa::engine {

enum class Role {
  kBias,
  kRelu,
  // Only a matrix product has these.
  kScale,
  kAddend,
  kNegated,
  /// As `GemmArgs::live`.
  kLive,
};

/// Whether it is a float32 MatMul with static shapes, fused or not. A fused one's second input may
/// be bfloat16.
bool is_matrix_product(const Program& program, const Instruction& instruction);

/// Makes a MatMul or a Conv2D the fused op, if it is not yet.
void make_fused(Instruction& product);
/// Also gives it a role. One with no value is a flag.
void add_role(Instruction& product, Role role, std::optional<Id> value = {});

bool has_role(const Instruction& product, Role role);
/// The input that has a role with a value, if it has that role.
std::optional<Id> role_input(const Instruction& product, Role role);

}  // namespace hansa::engine
