// Large products, and all that multiply in bfloat16. The operands stay as they lie, in either
// orientation, and are packed a block at a time into the cache.
#pragma once

#include <cstddef>
#include <functional>

#include "hansa/backends/cpu/kernels/gemm.h"

namespace hansa::kernels {

struct TileKernel;

/// Lines of adjacent elements, `stride` elements apart.
struct Matrix {
  /// The part that starts at this place of that line.
  Matrix from(size_t line, size_t place) const {
    const size_t bytes = (line * stride + place) * (is_narrow ? 2 : 4);
    return {static_cast<const char*>(data) + bytes, stride, transposed, is_narrow};
  }

  const void* data = nullptr;
  size_t stride = 0;
  /// Whether its lines are the columns.
  bool transposed = false;
  /// Whether it holds bfloat16, not float32.
  bool is_narrow = false;
};

/// The product of `a` (m x k) and `b` (k x n). Any size may be zero.
struct PackedProduct {
  size_t m = 0;
  size_t n = 0;
  size_t k = 0;
  Matrix a;
  Matrix b;
  /// Its `a` and `b` are not read. It may have `live` only if at most one operand is transposed.
  GemmArgs args;
  /// Also the addend's.
  size_t out_stride = 0;
  /// As in `GemmShape`.
  bool in_bfloat16 = false;
  /// If set, `a` has no data, and this gives `count` elements of a line from `first` on. It may
  /// put them in `buffer`.
  std::function<const void*(size_t line, size_t first, size_t count, void* buffer)> gather_a;
};

/// Idle threads take part, which changes no bit. `tile` is this CPU's best, if null.
void multiply_packed(const PackedProduct& product, const TileKernel* tile = nullptr);

}  // namespace hansa::kernels
