// What the forward passes that take one image after another share.
#pragma once

#include "hansa/backends/cpu/kernels/conv_methods.h"
#include "hansa/backends/cpu/kernels/gemm_methods.h"

namespace hansa::kernels {

using ImageLoop = void (*)(const ConvProblem& problem, const ConvArgs& args, Range images);

/// Shares the batch with idle threads, at multiples of `step`. An image's result must not depend on
/// its range.
std::unique_ptr<ConvMethod> forward_by_images(const ConvProblem& problem, ImageLoop loop,
                                              size_t step = 1);

/// Zeros, aligned to 64 bytes, that are the thread's own until it calls this again.
float* zeroed_thread_buffer(size_t floats);

}  // namespace hansa::kernels
