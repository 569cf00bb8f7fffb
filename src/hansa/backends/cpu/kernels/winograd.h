// The transforms of Winograd's method in two dimensions, between a square of pixels and its points.
#pragma once

#include <cstddef>

#include "hansa/backends/cpu/kernels/activation.h"
#include "hansa/backends/cpu/kernels/winograd_matrices.h"

namespace hansa::kernels::winograd {

inline constexpr size_t kMostPoints = kMostSide * kMostSide;

/// A square's pixels in row-major order: `count` values of each, from `at[pixel] + offset` on.
template <typename Value>
struct Pixels {
  Value* const* at = nullptr;
  size_t offset = 0;
  size_t count = 0;
};

/// What is done to values before they are stored. A null pointer stands for nothing.
struct Finish {
  /// In the place of `Pixels::at`.
  const float* const* addends = nullptr;
  /// It has the pixels' offset too.
  const float* bias = nullptr;
  Activation activation = Activation::kNone;
};

// Points lie `stride` apart. Each has the pixels' count of values, and zeros up to a whole vector.
// `rounds` says to round the pixels to bfloat16.
using ToPoints = void (*)(Pixels<const float> from, bool rounds, float* points, size_t stride);
using ToPixels = void (*)(const float* points, size_t stride, const Finish& finish,
                          Pixels<float> to);

struct Transforms {
  ToPoints from_input;
  ToPoints from_filter;
  ToPoints from_output;
  /// Only with a stride.
  ToPixels to_input;
  ToPixels to_filter;
  ToPixels to_output;
};

Transforms transforms_of(Form form);

}  // namespace hansa::kernels::winograd
