// Runs several elementwise ops in one pass. A block of results stays in registers from one op to
// the next. The bits are those of the ops' own loops.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <variant>

#include "hansa/backends/cpu/kernels/elementwise.h"

namespace hansa::kernels {

/// Applies an op to the block in the registers. Operands are named by their numbers.
struct ChainLink {
  static constexpr int16_t kNone = -1;

  std::variant<UnaryOp, BinaryOp> op;
  /// What replaces the block beforehand.
  int16_t load = kNone;
  /// A binary op's second operand, or its first if `is_swapped`.
  int16_t other = kNone;
  bool is_swapped = false;
  /// What takes the result.
  int16_t store = kNone;
};

struct ChainOperand {
  /// A temporary needs no `data`: it is stored by one link and read by later ones.
  enum class Kind : uint8_t { kArray, kScalar, kTemporary };

  Kind kind;
  float* data;
};

inline constexpr size_t kMostChainOperands = 72;

/// Computes the elements from `first` to `end`.
void run_chain(std::span<const ChainLink> links, std::span<const ChainOperand> operands,
               size_t first, size_t end);

}  // namespace hansa::kernels
