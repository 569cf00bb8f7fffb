// Runs several elementwise ops in one pass. A block of results stays in registers from one op to
// the next. The bits are those of the ops' own loops.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <variant>
#include <vector>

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

/// A temporary is stored by one link and read by later ones.
enum class ChainOperand : uint8_t { kArray, kScalar, kTemporary };

inline constexpr size_t kMostChainOperands = 72;

/// Threads may share one.
class Chain {
 public:
  Chain(std::span<const ChainLink> links, std::span<const ChainOperand> operands);

  /// Computes `count` elements. `data` has the first of them for each array, and each scalar.
  void run(float* const* data, size_t count) const;

  /// Internal.
  struct Place {
    size_t operand = 0;
    /// Zero for a scalar, and for a temporary, whose one block serves for every element.
    size_t index_mask = 0;
  };

  /// Internal. A function for this CPU, which goes on with the next step, and its link's operands.
  struct Step {
    void (*run)() = nullptr;
    Place load;
    Place other;
    Place store;
  };

  /// Internal.
  struct Code {
    std::vector<Step> steps;
    std::vector<ChainOperand> operands;
    std::vector<bool> is_stored;
  };

 private:
  Code code_;
};

}  // namespace hansa::kernels
