// Rotary embeddings.
#pragma once

#include <cstddef>

namespace hansa::kernels {

/// For one position: turns the halves (u, v) of each of `heads` rows of an even `width` into
/// (u, v) * cos + (-v, u) * sin. `transposed` applies that map's transpose. `out` may be `x`.
void rotate(const float* x, size_t heads, size_t width, const float* cos, const float* sin,
            bool transposed, float* out);

}  // namespace hansa::kernels
