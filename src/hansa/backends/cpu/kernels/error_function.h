// The complementary error function, which GELU is made of.
#pragma once

#include <cstddef>

namespace hansa::kernels {

/// Within a few units in the last place, far into the tail too. `out` may be `x`.
void erfc(const float* x, float* out, size_t count);

}  // namespace hansa::kernels
