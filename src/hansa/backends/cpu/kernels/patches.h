// Moves values between images and a matrix that has one row per window, in HWC order. A line is
// one row of one image's output, and lines are counted through the whole batch.
#pragma once

#include <cstdint>

#include "hansa/backends/cpu/kernels/window.h"

namespace hansa::kernels {

/// Fills `patches` with the windows of `lines` lines. Padding becomes zero.
void gather_patches(const Window& window, int64_t first_line, int64_t lines, const float* images,
                    float* patches);

/// Adds each value of `patches` to the place in `images` that `gather_patches` takes it from.
void scatter_patches(const Window& window, int64_t first_line, int64_t lines, const float* patches,
                     float* images);

}  // namespace hansa::kernels
