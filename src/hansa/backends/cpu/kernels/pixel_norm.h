// The passes of batch and group normalisation over whole tensors whose channels come last.
#pragma once

#include "hansa/backends/cpu/kernels/channel_blocks.h"

namespace hansa::kernels {

struct PixelShape {
  size_t rows = 0;
  size_t channels = 0;
};

/// As their namesakes for blocks. No size is zero. `moments` gets the means and then the variances.
/// @{
void map_pixels(const PixelShape& shape, const Mapped& from, float* to);
void measure_pixels(const PixelShape& shape, const float* x, float* moments);
void gate_pixels(const PixelShape& shape, const Gate& gate, const float* grad, float* to,
                 float* sums);
/// @}

/// Any size may be zero, but for `groups`, which divides the channels.
struct GroupNorm {
  size_t images = 0;
  /// Of one image.
  PixelShape shape;
  size_t groups = 1;
  float epsilon = 0;
  const float* scale = nullptr;
  const float* offset = nullptr;
};

/// The table of `from.map` is not read. `to` may be `from.x` or the addend.
void normalize_groups(const GroupNorm& norm, const Mapped& from, float* to);

struct GroupNormGrads {
  /// It may be the given gradient.
  float* x = nullptr;
  float* scale = nullptr;
  float* offset = nullptr;
  /// Null, or a place for what passes the gate. It may be the given gradient, too.
  float* passed = nullptr;
};

/// The table of `gate` is not read.
void normalize_groups_backward(const GroupNorm& norm, const Gate& gate, const float* grad,
                               const GroupNormGrads& grads);

}  // namespace hansa::kernels
