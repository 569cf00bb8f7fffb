// Internal. The kernel of fused elementwise instructions.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "hansa/backends/cpu/kernels/chain.h"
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

/// The elements of a chain's inputs, and then of its outputs.
using ChainData = std::array<float*, kernels::kMostChainOperands>;

inline float* floats_of(const Tensor& tensor) {
  return static_cast<float*>(const_cast<void*>(tensor.raw()));
}

struct FusedChain : Opaque {
  explicit FusedChain(kernels::Chain compiled) : kernel(std::move(compiled)) {}

  /// Computes `count` elements, from number `first` on. Those of the input `given` are `values`.
  void run(const ChainData& data, size_t first, size_t count, size_t given = SIZE_MAX,
           float* values = nullptr) const;

  kernels::Chain kernel;
  /// Of the inputs and outputs.
  std::vector<kernels::ChainOperand> kinds;
  std::vector<Reuse> reuse;
  size_t fewest_shared = 0;
};

/// From the attributes of a `chain_instruction`.
std::shared_ptr<const FusedChain> chain_of(const Attrs& attrs);

}  // namespace hansa::engine
