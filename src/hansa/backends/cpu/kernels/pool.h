// Single-precision pooling over NHWC images. Padding takes no part, and dilation must be 1.
#pragma once

#include "hansa/backends/cpu/kernels/window.h"

namespace hansa::kernels {

/// A window that holds a NaN gives NaN.
void max_pool(const Window& window, const float* input, float* output);

/// Sends each output's gradient to the first maximum of its window, in row-major order.
void max_pool_grad(const Window& window, const float* input, const float* output_grad,
                   float* input_grad);

}  // namespace hansa::kernels
