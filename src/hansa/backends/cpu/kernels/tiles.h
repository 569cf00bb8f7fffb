// The inner loop of products and convolutions. It multiplies broadcast values of `a` by rows of
// `b`, and keeps a tile of the result in registers. It reads the operands in place, unpacked.
#pragma once

#include <cstddef>

#include "hansa/backends/cpu/kernels/gemm.h"

namespace hansa::kernels {

/// One index of a sum: its range, and how many floats a step moves in each operand.
struct SumIndex {
  size_t count = 1;
  size_t a_stride = 0;
  size_t b_stride = 0;
};

/// A product of strided matrices whose sum runs over two indices. Every count is positive.
/// The values within a row of `b`, `out` or `addend` are adjacent.
struct StridedProduct {
  GemmArgs args;
  size_t rows = 0;
  size_t columns = 0;
  size_t a_row_stride = 0;
  /// Also the addend's.
  size_t out_row_stride = 0;
  SumIndex inner;
  SumIndex outer;
  /// Memory to bring into the cache, a little at each step of the arithmetic.
  const float* prefetch = nullptr;
  size_t prefetch_count = 0;
};

void multiply_in_tiles(const StridedProduct& product);

/// The most columns that a tile has on this CPU.
size_t widest_tile();

}  // namespace hansa::kernels
