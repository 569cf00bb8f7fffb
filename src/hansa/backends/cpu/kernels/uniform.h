// Uniform random floats, many blocks of Philox at a time.
#pragma once

#include <cstddef>
#include <span>

#include "hansa/base/random.h"

namespace hansa::kernels {

/// Each word of `philox` becomes the mantissa of a number in [1, 2), less one. It takes whole
/// blocks.
void draw_uniform_floats(Philox& philox, std::span<float> out);

/// Dropout: out = x / (1 - rate) where the draw is at least `rate`, and else x * 0.
void drop_below(const float* x, const float* draws, float rate, size_t count, float* out);

}  // namespace hansa::kernels
