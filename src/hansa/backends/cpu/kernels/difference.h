#pragma once

#include <cstddef>

namespace hansa::kernels {

/// out = a - b, and gives whether all of that is finite. `out` may be either operand.
bool finite_difference(const float* a, const float* b, float* out, size_t count);

}  // namespace hansa::kernels
