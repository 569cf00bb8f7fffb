// Single-precision windows that treat each channel of NHWC images on its own. Any size may be zero.
#pragma once

#include "hansa/backends/cpu/kernels/window.h"

namespace hansa::kernels {

/// The filter is height x width x channels.
void depthwise_conv(const Window& window, const float* input, const float* filter, float* output);
void depthwise_conv_input_grad(const Window& window, const float* filter, const float* output_grad,
                               float* input_grad);
void depthwise_conv_filter_grad(const Window& window, const float* input, const float* output_grad,
                                float* filter_grad);

/// Padding does not count towards the mean.
void average_pool(const Window& window, const float* input, float* output);
void average_pool_grad(const Window& window, const float* output_grad, float* input_grad);

}  // namespace hansa::kernels
