// From random bits to the standard normal distribution.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hansa::kernels {

/// Turns `3 * pairs` uniform words into `2 * pairs` independent standard normals, by Box and
/// Muller's method. A radius takes 62 bits, so the tails reach 9.3. `pairs` is a multiple of
/// `kNormalPairs`.
void normals_from_bits(const uint32_t* bits, size_t pairs, float* out);

inline constexpr size_t kNormalPairs = 16;

}  // namespace hansa::kernels
