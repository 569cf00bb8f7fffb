#include "hansa/backends/cpu/kernels/average_pool.h"

#include <algorithm>

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/average_pool.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

/// The taps of one output that meet the input, along one axis.
struct Taps {
  int64_t count = 0;
  /// Where the first of them reads.
  int64_t position = 0;
};

HWY_INLINE Taps taps_inside(const WindowAxis& axis, int64_t output) {
  const int64_t start = output * axis.stride - axis.pad_before;
  const auto taps_before = [&](int64_t position) {
    const int64_t distance = std::max<int64_t>(position - start, 0);
    return std::min(axis.size,
                    axis.dilation == 1 ? distance : (distance + axis.dilation - 1) / axis.dilation);
  };
  const int64_t first = taps_before(0);
  const int64_t count = taps_before(axis.input) - first;
  return count == 0 ? Taps{} : Taps{count, start + first * axis.dilation};
}

/// The part of one window that lies inside the image. Offsets and steps count floats.
struct Patch {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t input = 0;
  int64_t output = 0;
  int64_t input_row_step = 0;
  int64_t input_column_step = 0;

  /// Calls `body(input offset)`.
  template <typename Body>
  HWY_INLINE void for_each_tap(const Body& body) const {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        body(input + row * input_row_step + column * input_column_step);
      }
    }
  }
  HWY_INLINE Vector area() const { return splat(static_cast<float>(rows * columns)); }
};

/// Calls `body(patch, channel, lanes)` for each vector of the output.
template <typename Body>
HWY_INLINE void for_each_patch(const Window& window, const Body& body) {
  const auto [batch, height, width, channels] = window;
  if (batch == 0 || channels == 0 || height.output == 0 || width.output == 0) return;
  const int64_t line = width.input * channels;
  Patch patch{.input_row_step = std::min(height.dilation, height.input) * line,
              .input_column_step = width.dilation * channels};
  for (int64_t image = 0; image < batch; ++image) {
    for (int64_t y = 0; y < height.output; ++y) {
      const Taps rows = taps_inside(height, y);
      for (int64_t x = 0; x < width.output; ++x, patch.output += channels) {
        const Taps columns = taps_inside(width, x);
        patch.rows = columns.count == 0 ? 0 : rows.count;
        patch.columns = columns.count;
        patch.input = (image * height.input + rows.position) * line + columns.position * channels;
        for_each_vector(channels, [&](size_t c, auto lanes) HWY_ATTR { body(patch, c, lanes); });
      }
    }
  }
}

void clear_input(const Window& w, float* input) {
  if (w.channels == 0 || w.width.input == 0 || w.height.input == 0) return;
  std::fill_n(input, w.batch * w.height.input * w.width.input * w.channels, 0.0f);
}

void average_loop(const Window& window, const float* input, float* output) {
  for_each_patch(window, [=](const Patch& patch, size_t c, auto lanes) HWY_ATTR {
    Vector total = zeros();
    patch.for_each_tap([&](int64_t at)
                           HWY_ATTR { total = hn::Add(total, lanes.load(input + at + c)); });
    lanes.store(hn::Div(total, patch.area()), output + patch.output + c);
  });
}

void average_grad_loop(const Window& window, const float* grad, float* result) {
  clear_input(window, result);
  for_each_patch(window, [=](const Patch& patch, size_t c, auto lanes) HWY_ATTR {
    const Vector share = hn::Div(lanes.load(grad + patch.output + c), patch.area());
    patch.for_each_tap([&](int64_t at) HWY_ATTR {
      lanes.store(hn::Add(share, lanes.load(result + at + c)), result + at + c);
    });
  });
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(average_loop);
HWY_EXPORT(average_grad_loop);

void average_pool(const Window& window, const float* input, float* output) {
  HWY_DYNAMIC_DISPATCH(average_loop)(window, input, output);
}

void average_pool_grad(const Window& window, const float* output_grad, float* input_grad) {
  HWY_DYNAMIC_DISPATCH(average_grad_loop)(window, output_grad, input_grad);
}

}  // namespace hansa::kernels
#endif
