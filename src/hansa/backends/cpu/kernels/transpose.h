#pragma once

#include <cstddef>
#include <span>

namespace hansa::kernels {

/// Stores the transpose of a rows x columns matrix in `out`, which must not overlap it.
void transpose(const float* x, size_t rows, size_t columns, float* out);

/// The same for matrices whose rows lie that far apart.
void transpose(const float* x, size_t rows, size_t columns, size_t stride, float* out,
               size_t out_stride);

inline constexpr size_t kTransposedSide = 4;

/// `out[columns[c] + r] = x[rows[r] + c]`, for at least `kTransposedSide` rows and columns.
void transpose_scattered(const float* x, std::span<const size_t> rows,
                         std::span<const size_t> columns, float* out);

}  // namespace hansa::kernels
