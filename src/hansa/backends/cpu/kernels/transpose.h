#pragma once

#include <cstddef>

namespace hansa::kernels {

/// Stores the transpose of a rows x columns matrix in `out`, which must not overlap it.
void transpose(const float* x, size_t rows, size_t columns, float* out);

}  // namespace hansa::kernels
