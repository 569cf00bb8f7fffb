#include "hansa/ops/core/plain_windows.h"

#include <cmath>

#include "hansa/ops/elementwise.h"

namespace hansa::internal {
namespace {

/// The number of the tap, and that of the input's pixel under it.
using Taps = std::vector<std::pair<int64_t, int64_t>>;

/// Calls `visit` with each output pixel's number and its taps that are not over padding.
void for_each_window(const kernels::Window& window,
                     const std::function<void(int64_t pixel, const Taps& taps)>& visit) {
  const kernels::WindowAxis& rows = window.height;
  const kernels::WindowAxis& columns = window.width;
  Taps taps;
  for (int64_t pixel = 0; pixel < window.batch * rows.output * columns.output; ++pixel) {
    const int64_t image = pixel / columns.output / rows.output;
    const int64_t top = pixel / columns.output % rows.output * rows.stride - rows.pad_before;
    const int64_t left = pixel % columns.output * columns.stride - columns.pad_before;
    // A pooling window may be far larger than the images.
    const auto inside = [](const kernels::WindowAxis& axis, int64_t start) {
      const auto taps_before = [&](int64_t edge) {
        return std::clamp<int64_t>((edge - start + axis.dilation - 1) / axis.dilation, 0,
                                   axis.size);
      };
      return std::pair(taps_before(0), taps_before(axis.input));
    };
    const auto [first_row, last_row] = inside(rows, top);
    const auto [first_column, last_column] = inside(columns, left);
    taps.clear();
    for (int64_t row = first_row; row < last_row; ++row) {
      const int64_t line = (image * rows.input + top + row * rows.dilation) * columns.input + left;
      for (int64_t column = first_column; column < last_column; ++column)
        taps.emplace_back(row * columns.size + column, line + column * columns.dilation);
    }
    visit(pixel, taps);
  }
}

template <typename T>
void store(const std::vector<double>& sums, const KernelContext& c) {
  for (size_t index = 0; index < sums.size(); ++index)
    c.out<T>()[index] = static_cast<T>(static_cast<Arithmetic<T>>(sums[index]));
}

template <typename T>
void convolve(const kernels::ConvShape& shape, int64_t groups, ConvResult result,
              const KernelContext& c) {
  std::vector<double> sums(c.output().size());
  const auto at = [&](size_t input, int64_t index) -> double {
    const auto value = static_cast<Arithmetic<T>>(c.in<T>(input)[index]);
    if (std::is_same_v<T, float> && shape.in_bfloat16)
      return static_cast<float>(BFloat16(static_cast<float>(value)));
    return value;
  };
  const int64_t channels = shape.window.channels;
  const auto visit = [&](int64_t pixel, const Taps& taps) {
    const int64_t depth = channels / groups;
    for (const auto& [tap, source] : taps) {
      for (int64_t filter = 0; filter < shape.filters; ++filter) {
        const int64_t first = source * channels + filter / (shape.filters / groups) * depth;
        const int64_t y = pixel * shape.filters + filter;
        for (int64_t channel = 0; channel < depth; ++channel) {
          const int64_t x = first + channel;
          const int64_t w = (tap * depth + channel) * shape.filters + filter;
          if (result == ConvResult::kOutput) sums[y] += at(0, x) * at(1, w);
          if (result == ConvResult::kInputGrad) sums[x] += at(1, w) * at(2, y);
          if (result == ConvResult::kFilterGrad) sums[w] += at(0, x) * at(2, y);
        }
      }
    }
  };
  if (channels > 0 && shape.filters > 0) for_each_window(shape.window, visit);
  store<T>(sums, c);
}

template <typename T>
void average_pool(const kernels::Window& window, const KernelContext& c) {
  std::vector<double> sums(c.output().size());
  if (sums.empty()) return;
  const bool forward = c.inputs.size() == 1;
  const T* given = c.in<T>(c.inputs.size() - 1);
  for_each_window(window, [&](int64_t pixel, const Taps& taps) {
    for (const auto& [tap, source] : taps) {
      const int64_t from = (forward ? source : pixel) * window.channels;
      const int64_t to = (forward ? pixel : source) * window.channels;
      for (int64_t channel = 0; channel < window.channels; ++channel)
        sums[to + channel] +=
            Arithmetic<T>(given[from + channel]) / static_cast<double>(taps.size());
    }
  });
  store<T>(sums, c);
}

template <typename T>
void max_pool(const kernels::Window& window, bool picks, const KernelContext& c) {
  using Number = Arithmetic<T>;
  if (c.output().size() == 0) return;
  const T* images = c.in<T>(0);
  T* out = c.out<T>();
  std::fill_n(out, c.output().size(), static_cast<T>(Number{0}));
  for_each_window(window, [&](int64_t pixel, const Taps& taps) {
    for (int64_t channel = 0; channel < window.channels; ++channel) {
      int64_t best = taps[0].second * window.channels + channel;
      for (const auto& [tap, source] : taps) {
        const Number value = images[source * window.channels + channel];
        if (value > Number(images[best]) || std::isnan(value))
          best = source * window.channels + channel;
      }
      const int64_t pooled = pixel * window.channels + channel;
      if (picks) {
        out[pooled] = c.in<T>(c.inputs.size() - 1)[best];
      } else {
        out[best] = static_cast<T>(kAdd(Number(out[best]), Number(c.in<T>(2)[pooled])));
      }
    }
  });
}

}  // namespace

Kernel plain_convolution(const kernels::ConvShape& shape, int64_t groups, ConvResult result) {
  return {[=](const KernelContext& c) {
    dispatch(kFloatingTypes, c.output().dtype(),
             [&]<typename T>() { convolve<T>(shape, groups, result, c); });
  }};
}

Kernel plain_average_pool(const kernels::Window& window) {
  return {[=](const KernelContext& c) {
    dispatch(kFloatingTypes, c.output().dtype(), [&]<typename T>() { average_pool<T>(window, c); });
  }};
}

Kernel plain_max_pool(const kernels::Window& window) {
  return {[=](const KernelContext& c) {
    dispatch(kRealTypes, c.output().dtype(),
             [&]<typename T>() { max_pool<T>(window, c.inputs.size() == 1, c); });
  }};
}

Kernel plain_max_pool_pick(const kernels::Window& window) {
  return {[=](const KernelContext& c) {
    dispatch(kRealTypes, c.output().dtype(), [&]<typename T>() { max_pool<T>(window, true, c); });
  }};
}

}  // namespace hansa::internal
