// Single-precision reductions. The order of a sum depends only on the sizes and the CPU.
#pragma once

#include <cstddef>

namespace hansa::kernels {

/// The rounding error grows with the logarithm of `count`.
float sum(const float* x, size_t count);

/// out[c] = the sum over r of x[r][c]. Zeros if there are no rows.
void sum_rows(const float* x, size_t rows, size_t columns, float* out);

/// The largest and the smallest of `start` and the elements; NaN if any of them is.
float largest(const float* x, size_t count, float start);
float smallest(const float* x, size_t count, float start);

bool all_finite(const float* x, size_t count);

}  // namespace hansa::kernels
