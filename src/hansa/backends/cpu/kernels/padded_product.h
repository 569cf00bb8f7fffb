// A matrix product on buffers that have room for whole tiles, and so no edges to take care of.
#pragma once

#include "hansa/backends/cpu/kernels/light_blocks.h"

namespace hansa::kernels {

/// So many more rows of `a` are read, and of `out` written, at most.
inline constexpr size_t kSpareRows = 12;

/// Rows of `b` and of `out` have room for this many columns.
constexpr size_t padded_columns(size_t columns) { return (columns + 15) / 16 * 16; }

/// Whether they need none of that room.
bool fills_vectors(size_t columns);

/// No size is zero.
struct PaddedProduct {
  size_t rows = 0;
  size_t columns = 0;
  size_t terms = 0;
  const float* a = nullptr;
  size_t a_row_stride = 0;
  size_t a_term_stride = 0;
  /// With a stride of zero, it is as `pack_columns` leaves it.
  Lines<const float> b;
  Lines<float> out;
  bool adds_to_out = false;
};

/// `from` is terms x columns, or the reverse if `transposed`. `to` has `padded_columns` of them.
void pack_columns(const float* from, size_t terms, size_t columns, bool transposed, float* to);

/// About how many steps of `NextBlock` a product takes.
size_t steps_of(const PaddedProduct& product);

void multiply_padded(const PaddedProduct& product, NextBlock& next);

}  // namespace hansa::kernels
