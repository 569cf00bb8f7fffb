#include <algorithm>

#include "hansa/backends/cpu/kernels/conv_methods.h"
#include "hansa/backends/cpu/kernels/even_split.h"
#include "hansa/backends/cpu/kernels/gemm_methods.h"
#include "hansa/backends/cpu/kernels/tiles.h"
#include "hansa/base/threads.h"

namespace hansa::kernels {
namespace {

// As many images as a tile can have rows. A larger group would only crowd the cache.
constexpr size_t kGroupImages = 12;

// The indices [first, first + count), and the input position that the first of them reads.
struct Span {
  int64_t first;
  int64_t count;
  int64_t position;
};

// The indices i below `size` for which `start + i * step` lies in the input.
Span inside(const WindowAxis& axis, int64_t start, int64_t step, int64_t size) {
  const auto steps_to_cover = [step](int64_t distance) {
    return distance <= 0 ? 0 : step == 1 ? distance : (distance + step - 1) / step;
  };
  const int64_t first = steps_to_cover(-start);
  return {first, std::min(size, steps_to_cover(axis.input - start)) - first, start + first * step};
}

Span taps_of_output(const WindowAxis& axis, int64_t output) {
  return inside(axis, output * axis.stride - axis.pad_before, axis.dilation, axis.size);
}

Span outputs_of_tap(const WindowAxis& axis, int64_t tap) {
  return inside(axis, tap * axis.dilation - axis.pad_before, axis.stride, axis.output);
}

bool every_window_meets_input(const WindowAxis& axis) {
  for (int64_t output = 0; output < axis.output; ++output) {
    if (taps_of_output(axis, output).count <= 0) return false;
  }
  return true;
}

bool every_tap_meets_input(const WindowAxis& axis) {
  for (int64_t tap = 0; tap < axis.size; ++tap) {
    if (outputs_of_tap(axis, tap).count <= 0) return false;
  }
  return true;
}

SumIndex sum_index(int64_t count, int64_t a_stride, int64_t b_stride) {
  return {static_cast<size_t>(count), static_cast<size_t>(a_stride), static_cast<size_t>(b_stride)};
}

// The rows of each product are one output pixel of several images. They share their padding, so it
// is left out of the sum, and what remains of a window's row is adjacent in image and filter.
class TapForward final : public ConvMethod {
 public:
  TapForward(const ConvProblem& problem, bool only_rim) : problem_(problem), only_rim_(only_rim) {}

  size_t scratch_bytes() const override { return 0; }

  void run(const ConvArgs& args, std::byte*) const override {
    const Window& w = problem_.shape.window;
    const size_t products = w.batch * w.width.output * w.height.size * w.width.size * w.channels *
                            problem_.shape.filters;
    share(w.height.output, fewest_shared(products), 1, [&](size_t first, size_t count) {
      run(args, Range{first, count});
    });
  }

 private:
  void run(const ConvArgs& args, Range lines) const {
    const auto& [batch, height, width, channels] = problem_.shape.window;
    const int64_t filters = problem_.shape.filters;
    const int64_t line = width.input * channels;
    StridedProduct product;
    product.args.bias = problem_.has_bias ? args.bias : nullptr;
    product.args.activation = problem_.activation;
    product.columns = filters;
    product.a_row_stride = height.input * line;
    product.out_row_stride = height.output * width.output * filters;
    const Interior inner_rows(height), inner_columns(width);
    const EvenSplit groups(batch, kGroupImages);
    for (size_t g = 0, image = 0; g < groups.parts(); image += groups.size(g++)) {
      const float* input = args.first + image * product.a_row_stride;
      product.rows = groups.size(g);
      product.args.out =
          args.result + image * product.out_row_stride + lines.first * width.output * filters;
      for (size_t y = lines.first; y < lines.first + lines.count; ++y) {
        const Span i = taps_of_output(height, y);
        product.outer = sum_index(i.count, height.dilation * line, width.size * channels * filters);
        for (int64_t x = 0; x < width.output; ++x, product.args.out += filters) {
          if (only_rim_ && inner_rows.contains(static_cast<int64_t>(y)) &&
              inner_columns.contains(x))
            continue;
          const Span j = taps_of_output(width, x);
          product.inner = sum_index(j.count * channels, 1, filters);
          product.args.a = input + i.position * line + j.position * channels;
          product.args.b = args.second + (i.first * width.size + j.first) * channels * filters;
          multiply_in_tiles(product);
        }
      }
    }
  }

  ConvProblem problem_;
  bool only_rim_;
};

// A tap's gradient is a channels x filters product, summed over the outputs at which that tap is
// not padding.
class TapBackwardFilter final : public ConvMethod {
 public:
  explicit TapBackwardFilter(const ConvShape& shape) : shape_(shape) {}

  size_t scratch_bytes() const override { return 0; }

  void run(const ConvArgs& args, std::byte*) const override {
    const auto& [batch, height, width, channels] = shape_.window;
    const int64_t filters = shape_.filters;
    const int64_t line = width.input * channels, output_line = width.output * filters;
    StridedProduct product;
    product.rows = channels;
    product.columns = product.out_row_stride = filters;
    product.a_row_stride = 1;
    for (int64_t image = 0; image < batch; ++image) {
      const float* input = args.first + image * height.input * line;
      const float* output_grad = args.second + image * height.output * output_line;
      product.args.out = args.result;
      for (int64_t i = 0; i < height.size; ++i) {
        const Span y = outputs_of_tap(height, i);
        product.outer = sum_index(y.count, height.stride * line, output_line);
        for (int64_t j = 0; j < width.size; ++j, product.args.out += channels * filters) {
          const Span x = outputs_of_tap(width, j);
          product.inner = sum_index(x.count, width.stride * channels, filters);
          product.args.a = input + y.position * line + x.position * channels;
          product.args.b = output_grad + y.first * output_line + x.first * filters;
          product.args.addend = image == 0 ? nullptr : product.args.out;
          multiply_in_tiles(product);
        }
      }
    }
  }

 private:
  ConvShape shape_;
};

bool suits_forward(const Window& window) {
  return window.width.dilation == 1 && every_window_meets_input(window.height) &&
         every_window_meets_input(window.width);
}

}  // namespace

Interior::Interior(const WindowAxis& axis)
    : first(std::max<int64_t>(axis.pad_before - axis.size / 2, 0)),
      count(std::min(axis.output, axis.input + axis.pad_before - (axis.size - 1) / 2) - first) {}

std::unique_ptr<ConvMethod> rim_by_taps(const ConvProblem& problem) {
  if (!suits_forward(problem.shape.window)) return nullptr;
  return std::make_unique<TapForward>(problem, true);
}

std::unique_ptr<ConvMethod> conv_by_taps(const ConvProblem& problem) {
  const ConvShape& shape = problem.shape;
  const auto& [batch, height, width, channels] = shape.window;
  if (std::min({batch, channels, shape.filters, height.input, width.input, height.output,
                width.output, height.size, width.size}) == 0) {
    return nullptr;
  }
  switch (problem.pass) {
    case ConvPass::kForward:
      if (!suits_forward(shape.window)) break;
      return std::make_unique<TapForward>(problem, false);
    case ConvPass::kBackwardInput:
      if (height.stride != 1 || width.stride != 1 || !suits_forward(mirrored(shape).window)) break;
      return input_gradient_by(conv_by_taps({mirrored(shape)}), shape);
    case ConvPass::kBackwardFilter:
      if (!every_tap_meets_input(height) || !every_tap_meets_input(width)) break;
      return std::make_unique<TapBackwardFilter>(shape);
  }
  return nullptr;
}

}  // namespace hansa::kernels
