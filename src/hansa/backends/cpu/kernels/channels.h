// The single-precision passes of which normalisation and its gradient are made.
#pragma once

#include <cstddef>

namespace hansa::kernels {

/// An array of outer x channels x inner values. `inner` is 1 for NHWC images.
struct ChannelLayout {
  size_t outer = 0;
  size_t channels = 0;
  size_t inner = 1;
};

// Each of these gives one sum per channel. `center` has one value per channel.

/// Of x.
void sum_channels(const ChannelLayout& layout, const float* x, float* out);
/// Of (x - center)^2.
void sum_channel_squares(const ChannelLayout& layout, const float* x, const float* center,
                         float* out);
/// Of (x - center) * y.
void sum_channel_products(const ChannelLayout& layout, const float* x, const float* center,
                          const float* y, float* out);

/// (x - center) * scale + offset, with one value of each per channel.
struct ChannelMap {
  const float* center = nullptr;
  const float* scale = nullptr;
  const float* offset = nullptr;
};

/// out = map(x). `out` may be `x`.
void map_channels(const ChannelLayout& layout, const ChannelMap& map, const float* x, float* out);
/// out = map(x) + y * y_scale, with one `y_scale` per channel. `out` may be `x` or `y`.
void map_channels_and_add(const ChannelLayout& layout, const ChannelMap& map, const float* x,
                          const float* y, const float* y_scale, float* out);

}  // namespace hansa::kernels
