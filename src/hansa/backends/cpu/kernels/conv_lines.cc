#include <algorithm>
#include <array>
#include <utility>

#include "hansa/backends/cpu/kernels/conv_images.h"
#include "hansa/backends/cpu/kernels/even_split.h"
#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/conv_lines.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// The sums of these lines, a column of five weights and one input fill 16 registers.
constexpr size_t kMaxLines = 10;

// A lane is one filter at one pixel, as in the output. So each channel of the padded image becomes
// a plane that holds every value once per filter, and the weights of a tap repeat along the lanes.
struct Layout {
  explicit Layout(const ConvShape& shape)
      : filters(shape.filters),
        channels(shape.window.channels),
        columns(shape.window.width.size),
        taps(shape.window.height.size * columns * channels),
        output_line(shape.window.width.output * filters),
        line(hwy::RoundUpTo(output_line + (columns - 1) * filters + kLanes, kLanes)),
        plane((shape.window.height.output + shape.window.height.size - 1) * line),
        tap(filters + kLanes) {}

  size_t filters, channels, columns, taps;
  // In floats. A line has room for a vector past its end.
  size_t output_line, line, plane, tap;
};

// The bias follows as one more tap.
void repeat_weights(const Layout& layout, const float* filter, const float* bias, float* to) {
  for (size_t t = 0; t < layout.taps + (bias != nullptr); ++t, to += layout.tap) {
    std::copy_n(t < layout.taps ? filter + t * layout.filters : bias, layout.filters, to);
    for (size_t i = layout.filters; i < layout.tap; ++i) to[i] = to[i - layout.filters];
  }
}

// Leaves the padding zero.
void repeat_pixels(const Window& window, const Layout layout, const float* image, float* planes) {
  const auto reached = [](const WindowAxis& axis) {
    return std::min(axis.input, axis.output + axis.size - 1 - axis.pad_before);
  };
  const int64_t rows = reached(window.height), columns = reached(window.width);
  for (size_t c = 0; c < layout.channels; ++c) {
    for (int64_t y = 0; y < rows; ++y) {
      const float* from = image + y * window.width.input * layout.channels + c;
      float* to = planes + c * layout.plane + (y + window.height.pad_before) * layout.line +
                  window.width.pad_before * layout.filters;
      if (layout.filters <= kLanes) {
#pragma GCC unroll 4
        for (int64_t x = 0; x < columns; ++x, from += layout.channels, to += layout.filters)
          store(splat(*from), to);
      } else {
        for (int64_t x = 0; x < columns; ++x, from += layout.channels, to += layout.filters) {
          for (size_t f = 0; f < layout.filters; f += kLanes) store(splat(*from), to + f);
        }
      }
      store(zeros(), to);
    }
  }
}

// Each input is loaded once for all the lines of output that its column of taps reaches.
template <size_t kHeight, size_t kLines>
HWY_FLATTEN void convolve_lines(const Layout& given, const float* planes, const float* weights,
                                Activation activation, float* output) {
  const Layout layout = given;
  const size_t weight_row = layout.columns * layout.channels * layout.tap;
  const size_t turn = kLanes % layout.filters;
  size_t first_filter = 0;
  for (size_t at = 0; at < layout.output_line; at += kLanes) {
    const float* tap = weights + first_filter;
    Vector sums[kLines];
    HANSA_UNROLL
    for (Vector& sum : sums) sum = load(tap + kHeight * weight_row);
    for (size_t j = 0; j < layout.columns; ++j) {
      for (size_t c = 0; c < layout.channels; ++c, tap += layout.tap) {
        Vector column[kHeight];
        HANSA_UNROLL
        for (size_t i = 0; i < kHeight; ++i) column[i] = in_register(load(tap + i * weight_row));
        const float* input = planes + c * layout.plane + j * layout.filters + at;
        HANSA_UNROLL
        for (size_t y = 0; y < kLines + kHeight - 1; ++y, input += layout.line) {
          const Vector value = in_register(load(input));
          HANSA_UNROLL
          for (size_t i = 0; i < kHeight; ++i) {
            if (y >= i && y - i < kLines) sums[y - i] = hn::MulAdd(value, column[i], sums[y - i]);
          }
        }
      }
    }
    const auto finish = [&](auto lanes) HWY_ATTR {
      HANSA_UNROLL
      for (size_t y = 0; y < kLines; ++y) {
        lanes.store(activation == Activation::kRelu ? relu(sums[y]) : sums[y],
                    output + y * layout.output_line + at);
      }
    };
    at + kLanes <= layout.output_line ? finish(Whole()) : finish(Part(layout.output_line - at));
    first_filter += turn;
    if (first_filter >= layout.filters) first_filter -= layout.filters;
  }
}

template <size_t kHeight, size_t... kIndex>
constexpr auto make_loops(std::index_sequence<kIndex...>) {
  return std::array{convolve_lines<kHeight, kIndex + 1>...};
}

void convolve_images(const ConvProblem& problem, const ConvArgs& args, Range images) {
  static constexpr auto kLoops3 = make_loops<3>(std::make_index_sequence<kMaxLines>());
  static constexpr auto kLoops5 = make_loops<5>(std::make_index_sequence<kMaxLines>());
  const Window& window = problem.shape.window;
  const auto& loops = window.height.size == 3 ? kLoops3 : kLoops5;
  const Layout layout(problem.shape);
  float* const planes =
      zeroed_thread_buffer(layout.channels * layout.plane + (layout.taps + 1) * layout.tap);
  float* const weights = planes + layout.channels * layout.plane;
  repeat_weights(layout, args.second, problem.has_bias ? args.bias : nullptr, weights);

  const size_t image_size = window.height.input * window.width.input * window.channels;
  const EvenSplit bands(window.height.output, kMaxLines);
  for (size_t image = images.first; image < images.first + images.count; ++image) {
    repeat_pixels(window, layout, args.first + image * image_size, planes);
    for (size_t band = 0, y = 0; band < bands.parts(); y += bands.size(band++)) {
      loops[bands.size(band) - 1](
          layout, planes + y * layout.line, weights, problem.activation,
          args.result + (image * window.height.output + y) * layout.output_line);
    }
  }
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(convolve_images);

std::unique_ptr<ConvMethod> conv_by_lines(const ConvProblem& problem) {
  const auto& [batch, height, width, channels] = problem.shape.window;
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.stride == 1 && axis.dilation == 1 && axis.output > 0 && axis.pad_before >= 0 &&
           axis.pad_before < axis.size;
  };
  if (problem.pass != ConvPass::kForward || (height.size != 3 && height.size != 5) ||
      !is_plain(height) || !is_plain(width) ||
      std::min({batch, channels, problem.shape.filters}) == 0) {
    return nullptr;
  }
  // The planes of one image must stay in the second-level cache.
  constexpr int64_t kMostPlaneFloats = 80'000;
  const int64_t pixels = (height.output + height.size) * (width.output + width.size);
  if (pixels * channels * problem.shape.filters > kMostPlaneFloats) return nullptr;
  return forward_by_images(problem, [](const ConvProblem& own, const ConvArgs& args, Range images) {
    HWY_DYNAMIC_DISPATCH(convolve_images)(own, args, images);
  });
}

}  // namespace hansa::kernels
#endif
