#include "hansa/backends/cpu/kernels/pool.h"

#include <algorithm>
#include <limits>

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/pool.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// The part of a window that is not padding, as offsets into the input. It may be empty.
struct Patch {
  int64_t first;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
};

struct Span {
  int64_t begin;
  int64_t count;
};

HWY_INLINE Span clip(const WindowAxis& axis, int64_t output) {
  const int64_t start = output * axis.stride - axis.pad_before;
  const int64_t begin = std::clamp<int64_t>(start, 0, axis.input);
  return {begin, std::clamp<int64_t>(start + axis.size, 0, axis.input) - begin};
}

// Whether every input is in exactly one window, and no window has padding.
bool partitions(const WindowAxis& axis) {
  return axis.size == axis.stride && axis.pad_before == 0 && axis.output * axis.size == axis.input;
}

bool partitions(const Window& window) {
  return partitions(window.height) && partitions(window.width);
}

// The commonest window gets loops of its own, with the side a constant.
constexpr int64_t kAnySide = 0;
constexpr int64_t kCommonSide = 2;

bool is_common(const Window& window) {
  return partitions(window) && window.height.size == kCommonSide &&
         window.width.size == kCommonSide;
}

// Calls `body(patch, output offset, lanes)` for each vector of channels of each output.
template <int64_t kSide, typename Body>
HWY_INLINE void for_each_patch(const Window window, const Body body) {
  const int64_t channels = window.channels;
  const int64_t row_stride = window.width.input * channels;
  // Part of a vector is slow to store. With few channels, these first windows of a line use whole
  // vectors, which spill only onto pixels of that line that are stored later.
  const int64_t spilling = kSide != kAnySide && channels > 0 && channels < int64_t{kLanes}
                               ? window.width.output - (int64_t{kLanes} - 1) / channels
                               : 0;
  int64_t output = 0;
  for (int64_t image = 0; image < window.batch; ++image) {
    for (int64_t y = 0; y < window.height.output; ++y) {
      const Span rows = kSide == kAnySide ? clip(window.height, y) : Span{y * kSide, kSide};
      const int64_t line = (image * window.height.input + rows.begin) * row_stride;
      for (int64_t x = 0; x < window.width.output; ++x, output += channels) {
        const Span columns = kSide == kAnySide ? clip(window.width, x) : Span{x * kSide, kSide};
        const auto visit = [&](int64_t c, auto lanes) HWY_ATTR {
          const int64_t first = line + columns.begin * channels + c;
          body(Patch{first, rows.count, columns.count, row_stride, channels}, output + c, lanes);
        };
        x < spilling ? visit(0, Whole()) : for_each_vector(channels, visit);
      }
    }
  }
}

// Calls `body(input offset)` in row-major order.
template <typename Body>
HWY_INLINE void for_each_tap(const Patch& patch, const Body& body) {
#pragma GCC unroll 2
  for (int64_t y = 0; y < patch.rows; ++y) {
#pragma GCC unroll 2
    for (int64_t x = 0; x < patch.columns; ++x) {
      body(patch.first + y * patch.row_stride + x * patch.column_stride);
    }
  }
}

template <typename Lanes>
HWY_INLINE Vector patch_max(const float* input, const Patch& patch, Lanes lanes) {
  Vector best = splat(-std::numeric_limits<float>::infinity());
  for_each_tap(patch, [&](int64_t at) HWY_ATTR {
    const Vector value = lanes.load(input + at);
    best = hn::IfThenElse(hn::Or(hn::Gt(value, best), hn::IsNaN(value)), value, best);
  });
  return best;
}

template <int64_t kSide>
HWY_FLATTEN void take_maxima(const Window& window, const float* input, float* output) {
  for_each_patch<kSide>(window, [=](const Patch& patch, int64_t at, auto lanes) HWY_ATTR {
    lanes.store(patch_max(input, patch, lanes), output + at);
  });
}

void pool_loop(const Window& window, const float* input, float* output) {
  if (is_common(window)) return take_maxima<kCommonSide>(window, input, output);
  take_maxima<kAnySide>(window, input, output);
}

template <int64_t kSide, bool kAccumulate>
HWY_FLATTEN void route_gradient(const Window& window, const float* input, const float* output_grad,
                                float* input_grad) {
  for_each_patch<kSide>(window, [=](const Patch& patch, int64_t output, auto lanes) HWY_ATTR {
    const Vector best = patch_max(input, patch, lanes);
    // The first maximum takes the gradient and leaves zero for the later ones.
    Vector left = lanes.load(output_grad + output);
    for_each_tap(patch, [&](int64_t at) HWY_ATTR {
      const Vector value = lanes.load(input + at);
      const Mask wins = hn::Or(hn::Eq(value, best), hn::IsNaN(value));
      Vector share = hn::IfThenElseZero(wins, left);
      left = hn::IfThenZeroElse(wins, left);
      if constexpr (kAccumulate) share = hn::Add(share, lanes.load(input_grad + at));
      lanes.store(share, input_grad + at);
    });
  });
}

void pool_grad_loop(const Window& window, const float* input, const float* output_grad,
                    float* input_grad) {
  if (is_common(window))
    return route_gradient<kCommonSide, false>(window, input, output_grad, input_grad);
  if (partitions(window)) {
    return route_gradient<kAnySide, false>(window, input, output_grad, input_grad);
  }
  std::fill_n(input_grad, window.batch * window.height.input * window.width.input * window.channels,
              0.0f);
  route_gradient<kAnySide, true>(window, input, output_grad, input_grad);
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(pool_loop);
HWY_EXPORT(pool_grad_loop);

void max_pool(const Window& window, const float* input, float* output) {
  HWY_DYNAMIC_DISPATCH(pool_loop)(window, input, output);
}

void max_pool_grad(const Window& window, const float* input, const float* output_grad,
                   float* input_grad) {
  HWY_DYNAMIC_DISPATCH(pool_grad_loop)(window, input, output_grad, input_grad);
}

}  // namespace hansa::kernels
#endif
