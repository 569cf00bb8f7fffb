// Layer and RMS normalisation of the rows of a matrix.
#pragma once

#include <cstddef>

namespace hansa::kernels {

struct RowNorm {
  size_t rows = 0;
  size_t columns = 0;
  float epsilon = 0;
  /// Whether a row's mean is taken off first.
  bool centered = true;
};

/// `out` may be `x`.
void normalize_rows(const RowNorm& norm, const float* x, const float* scale, const float* offset,
                    float* out);

/// `x_grad` may be `x` or `grad`. The other two gradients are both null, or neither.
void normalize_rows_backward(const RowNorm& norm, const float* x, const float* scale,
                             const float* grad, float* x_grad, float* scale_grad,
                             float* offset_grad);

}  // namespace hansa::kernels
