#include "hansa/backends/cpu/kernels/channels.h"

#include <algorithm>

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/channels.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

/// One vector of the array. Its lanes are adjacent channels if `kAcross`, and else of one channel.
template <bool kAcross, typename Lanes>
struct Place {
  Lanes lanes;
  size_t offset;
  size_t channel;

  HWY_INLINE Vector element(const float* x) const { return lanes.load(x + offset); }
  HWY_INLINE Vector of_channel(const float* values) const {
    return kAcross ? lanes.load(values + channel) : splat(values[channel]);
  }
};

HWY_INLINE Vector only(Whole /*lanes*/, Vector x) { return x; }
HWY_INLINE Vector only(const Part& lanes, Vector x) { return hn::IfThenElseZero(lanes.mask(), x); }

template <typename Term>
HWY_INLINE void sum_terms(const ChannelLayout& layout, float* out, const Term& term) {
  const size_t channels = layout.channels;
  const size_t inner = layout.inner;
  std::fill_n(out, channels, 0.0f);
  if (channels == 0 || inner == 0) return;
  if (inner == 1) {
    // Blocks keep the walk down a channel in cache, and the chains of rounding errors short.
    constexpr size_t kBlock = 32;
    for (size_t first = 0; first < layout.outer; first += kBlock) {
      const size_t end = std::min(first + kBlock, layout.outer);
      for_each_vector(channels, [&](size_t c, auto lanes) HWY_ATTR {
        Vector total = zeros();
        for (size_t row = first; row < end; ++row)
          total = hn::Add(total, term(Place<true, decltype(lanes)>{lanes, row * channels + c, c}));
        lanes.store(hn::Add(total, lanes.load(out + c)), out + c);
      });
    }
    return;
  }
  for (size_t row = 0; row < layout.outer; ++row) {
    for (size_t c = 0; c < channels; ++c) {
      Vector total = zeros();
      for_each_vector(inner, [&](size_t i, auto lanes) HWY_ATTR {
        const Place<false, decltype(lanes)> at{lanes, (row * channels + c) * inner + i, c};
        total = hn::Add(total, only(lanes, term(at)));
      });
      out[c] += sum_lanes(total);
    }
  }
}

template <typename Term>
HWY_INLINE void store_terms(const ChannelLayout& layout, float* out, const Term& term) {
  const size_t channels = layout.channels;
  const size_t inner = layout.inner;
  if (channels == 0 || inner == 0) return;
  for (size_t row = 0; row < layout.outer; ++row) {
    if (inner == 1) {
      for_each_vector(channels, [&](size_t c, auto lanes) HWY_ATTR {
        const Place<true, decltype(lanes)> at{lanes, row * channels + c, c};
        lanes.store(term(at), out + at.offset);
      });
      continue;
    }
    for (size_t c = 0; c < channels; ++c) {
      for_each_vector(inner, [&](size_t i, auto lanes) HWY_ATTR {
        const Place<false, decltype(lanes)> at{lanes, (row * channels + c) * inner + i, c};
        lanes.store(term(at), out + at.offset);
      });
    }
  }
}

template <typename At>
HWY_INLINE Vector centered(const At& at, const float* x, const float* center) {
  return hn::Sub(at.element(x), at.of_channel(center));
}

template <typename At>
HWY_INLINE Vector mapped(const At& at, const ChannelMap& map, const float* x) {
  return hn::MulAdd(centered(at, x, map.center), at.of_channel(map.scale),
                    at.of_channel(map.offset));
}

void sum_loop(const ChannelLayout& layout, const float* x, float* out) {
  sum_terms(layout, out, [=](const auto& at) HWY_ATTR { return at.element(x); });
}

void squares_loop(const ChannelLayout& layout, const float* x, const float* center, float* out) {
  sum_terms(layout, out, [=](const auto& at) HWY_ATTR {
    const Vector difference = centered(at, x, center);
    return hn::Mul(difference, difference);
  });
}

void products_loop(const ChannelLayout& layout, const float* x, const float* center, const float* y,
                   float* out) {
  sum_terms(layout, out, [=](const auto& at) HWY_ATTR {
    return hn::Mul(centered(at, x, center), at.element(y));
  });
}

void map_loop(const ChannelLayout& layout, const ChannelMap& map, const float* x, float* out) {
  store_terms(layout, out, [=](const auto& at) HWY_ATTR { return mapped(at, map, x); });
}

void map_and_add_loop(const ChannelLayout& layout, const ChannelMap& map, const float* x,
                      const float* y, const float* y_scale, float* out) {
  store_terms(layout, out, [=](const auto& at) HWY_ATTR {
    return hn::MulAdd(at.element(y), at.of_channel(y_scale), mapped(at, map, x));
  });
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(sum_loop);
HWY_EXPORT(squares_loop);
HWY_EXPORT(products_loop);
HWY_EXPORT(map_loop);
HWY_EXPORT(map_and_add_loop);

void sum_channels(const ChannelLayout& layout, const float* x, float* out) {
  HWY_DYNAMIC_DISPATCH(sum_loop)(layout, x, out);
}

void sum_channel_squares(const ChannelLayout& layout, const float* x, const float* center,
                         float* out) {
  HWY_DYNAMIC_DISPATCH(squares_loop)(layout, x, center, out);
}

void sum_channel_products(const ChannelLayout& layout, const float* x, const float* center,
                          const float* y, float* out) {
  HWY_DYNAMIC_DISPATCH(products_loop)(layout, x, center, y, out);
}

void map_channels(const ChannelLayout& layout, const ChannelMap& map, const float* x, float* out) {
  HWY_DYNAMIC_DISPATCH(map_loop)(layout, map, x, out);
}

void map_channels_and_add(const ChannelLayout& layout, const ChannelMap& map, const float* x,
                          const float* y, const float* y_scale, float* out) {
  HWY_DYNAMIC_DISPATCH(map_and_add_loop)(layout, map, x, y, y_scale, out);
}

}  // namespace hansa::kernels
#endif
