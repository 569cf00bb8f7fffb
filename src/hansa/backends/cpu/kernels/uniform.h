// Uniform random floats, many blocks of Philox at a time.
#pragma once

#include <cstddef>
#include <span>

#include "hansa/base/random.h"

namespace hansa::kernels {

/// Each word of `philox` becomes the mantissa of a number in [1, 2), less one. Fills the start of
/// `out` from whole blocks, and returns how many it filled, which may be none.
size_t draw_uniform_floats(Philox& philox, std::span<float> out);

}  // namespace hansa::kernels
