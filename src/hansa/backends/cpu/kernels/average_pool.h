// Single-precision average pooling of NHWC images. Any size may be zero.
#pragma once

#include "hansa/backends/cpu/kernels/window.h"

namespace hansa::kernels {

/// Padding does not count towards the mean.
void average_pool(const Window& window, const float* input, float* output);
void average_pool_grad(const Window& window, const float* output_grad, float* input_grad);

}  // namespace hansa::kernels
