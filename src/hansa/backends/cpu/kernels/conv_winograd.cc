#include <algorithm>
#include <vector>

#include "hansa/backends/cpu/kernels/conv_methods.h"
#include "hansa/backends/cpu/kernels/gemm_methods.h"
#include "hansa/backends/cpu/kernels/tiles.h"
#include "hansa/backends/cpu/kernels/winograd.h"
#include "hansa/base/threads.h"

namespace hansa::kernels {
namespace {

using winograd::kPoints;
using winograd::Square;

// Tiles go through the three steps together: enough for full tiles of the products, and few enough
// to stay in the second-level cache beside the filter.
constexpr size_t kChunk = 24;
constexpr size_t kLine = 16;

size_t whole_lines(size_t floats) { return (floats + kLine - 1) / kLine * kLine; }

/// 36 matrices of one size. Their distance is an odd number of cache lines, so that a transform,
/// which touches them all, spreads over the cache's sets.
struct Points {
  Points(size_t rows, size_t columns) : row(whole_lines(columns)), stride(rows * row | kLine) {}

  size_t floats() const { return kPoints * stride; }

  size_t row;
  size_t stride;
};

/// Threads that share a convolution each need their own.
float* thread_buffer(size_t floats) {
  struct alignas(64) Line {
    float values[kLine];
  };
  thread_local std::vector<Line> buffer;
  if (buffer.size() * kLine < floats) buffer.resize(floats / kLine);
  return buffer.data()->values;
}

/// It covers the interior. A tile's rounding error follows the size of the whole tile, and would
/// swamp an output whose window is nearly all padding.
class Tiling {
 public:
  explicit Tiling(const ConvShape& shape)
      : window_(shape.window),
        filters_(shape.filters),
        step_(winograd::outputs(side())),
        rows_(window_.height),
        columns_(window_.width),
        down_((rows_.count + step_ - 1) / step_),
        across_((columns_.count + step_ - 1) / step_) {}

  bool has_rim() const {
    return rows_.count < window_.height.output || columns_.count < window_.width.output;
  }

  int64_t side() const { return window_.height.size; }
  size_t tiles() const { return window_.batch * down_ * across_; }
  size_t channels() const { return window_.channels; }
  size_t filters() const { return filters_; }

  Square input(int64_t tile) const {
    const auto& [batch, height, width, channels] = window_;
    return square(tile, height.input, width.input, channels, height.pad_before, width.pad_before);
  }

  Square output(int64_t tile) const {
    return square(tile, window_.height.output, window_.width.output, filters_, 0, 0);
  }

  /// One channel's taps, for all filters.
  Square filter(int64_t channel) const {
    const int64_t tap = window_.channels * filters_;
    return {channel * filters_, side() * tap, tap, 0, side(), 0, side(), filters()};
  }

 private:
  Square square(int64_t tile, int64_t height, int64_t width, int64_t channels, int64_t pad_top,
                int64_t pad_left) const {
    const int64_t image = tile / (down_ * across_);
    const int64_t y = rows_.first + tile / across_ % down_ * step_ - pad_top,
                  x = columns_.first + tile % across_ * step_ - pad_left;
    return {.origin = ((image * height + y) * width + x) * channels,
            .row_stride = width * channels,
            .column_stride = channels,
            .top = -y,
            .bottom = height - y,
            .left = -x,
            .right = width - x,
            .channels = static_cast<size_t>(channels)};
  }

  Window window_;
  int64_t filters_;
  int64_t step_;
  Interior rows_;
  Interior columns_;
  int64_t down_;
  int64_t across_;
};

/// Scratch holds the filter's points.
class WinogradMethod : public ConvMethod {
 public:
  WinogradMethod(const ConvProblem& problem, std::unique_ptr<ConvMethod> rim)
      : problem_(problem),
        rim_(std::move(rim)),
        tiling_(problem.shape),
        filter_(tiling_.channels(), tiling_.filters()),
        inputs_(kChunk, tiling_.channels()),
        outputs_(kChunk, tiling_.filters()) {}

  size_t scratch_bytes() const override {
    return problem_.pass == ConvPass::kBackwardFilter ? 0 : filter_.floats() * sizeof(float);
  }

  void run(const ConvArgs& args, std::byte* scratch) const override {
    float* const filter = reinterpret_cast<float*>(scratch);
    const size_t products = kPoints * tiling_.channels();
    if (problem_.pass == ConvPass::kBackwardFilter) {
      return share(tiling_.filters(),
                   std::max(2 * kLine, fewest_shared(products * tiling_.tiles())), kLine,
                   [&](size_t first, size_t count) {
                     filter_gradient(args, {first, count});
                   });
    }
    for (size_t channel = 0; channel < tiling_.channels(); ++channel) {
      winograd::from_filter(tiling_.side(), args.second, tiling_.filter(channel),
                            filter + channel * filter_.row, filter_.stride);
    }
    share(tiling_.tiles(), fewest_shared(products * tiling_.filters()), 1,
          [&](size_t first, size_t count) {
            for (const size_t end = first + count; first < end; first += kChunk)
              forward(args, filter, {first, std::min(kChunk, end - first)});
          });
    // Last, because the tiles at the far ends may reach into it.
    if (rim_) rim_->run(args, nullptr);
  }

 private:
  void transform_inputs(const float* image, Range tiles, float* points) const {
    for (size_t index = 0; index < tiles.count; ++index) {
      winograd::from_input(image, tiling_.input(tiles.first + index), points + index * inputs_.row,
                           inputs_.stride);
    }
  }

  void forward(const ConvArgs& args, const float* filter, Range tiles) const {
    float* const inputs = thread_buffer(inputs_.floats() + outputs_.floats());
    float* const outputs = inputs + inputs_.floats();
    transform_inputs(args.first, tiles, inputs);
    for (size_t point = 0; point < kPoints; ++point) {
      multiply_in_tiles({.args = {inputs + point * inputs_.stride, filter + point * filter_.stride,
                                  outputs + point * outputs_.stride},
                         .rows = tiles.count,
                         .columns = tiling_.filters(),
                         .a_row_stride = inputs_.row,
                         .out_row_stride = outputs_.row,
                         .inner = {tiling_.channels(), 1, filter_.row}});
    }
    for (size_t index = 0; index < tiles.count; ++index) {
      winograd::to_output(tiling_.side(), outputs + index * outputs_.row, outputs_.stride,
                          problem_.has_bias ? args.bias : nullptr, problem_.activation,
                          tiling_.output(tiles.first + index), args.result);
    }
  }

  void filter_gradient(const ConvArgs& args, Range filters) const {
    const auto own = [&](Square square) {
      square.origin += static_cast<int64_t>(filters.first);
      square.channels = filters.count;
      return square;
    };
    const Points layout(tiling_.channels(), filters.count);
    float* const inputs = thread_buffer(inputs_.floats() + outputs_.floats() + layout.floats());
    float* const grads = inputs + inputs_.floats();
    float* const sums = grads + outputs_.floats();
    for (size_t first = 0; first < tiling_.tiles(); first += kChunk) {
      const size_t count = std::min(kChunk, tiling_.tiles() - first);
      transform_inputs(args.first, {first, count}, inputs);
      for (size_t index = 0; index < count; ++index) {
        winograd::from_output_grad(tiling_.side(), args.second, own(tiling_.output(first + index)),
                                   grads + index * outputs_.row, outputs_.stride);
      }
      for (size_t point = 0; point < kPoints; ++point) {
        float* const sum = sums + point * layout.stride;
        multiply_in_tiles({.args = {.a = inputs + point * inputs_.stride,
                                    .b = grads + point * outputs_.stride,
                                    .out = sum,
                                    .addend = first == 0 ? nullptr : sum},
                           .rows = tiling_.channels(),
                           .columns = filters.count,
                           .a_row_stride = 1,
                           .out_row_stride = layout.row,
                           .inner = {count, inputs_.row, outputs_.row}});
      }
    }
    for (size_t channel = 0; channel < tiling_.channels(); ++channel) {
      winograd::to_filter_grad(tiling_.side(), sums + channel * layout.row, layout.stride,
                               own(tiling_.filter(channel)), args.result);
    }
  }

  ConvProblem problem_;
  std::unique_ptr<ConvMethod> rim_;
  Tiling tiling_;
  Points filter_;
  Points inputs_;
  Points outputs_;
};

bool has_transform(const ConvShape& shape) {
  const auto& [batch, height, width, channels] = shape.window;
  const auto is_plain = [](const WindowAxis& axis) {
    return (axis.size == 3 || axis.size == 5) && axis.stride == 1 && axis.dilation == 1 &&
           axis.input > 0 && Interior(axis).count > 0;
  };
  return std::min({batch, channels, shape.filters}) > 0 && height.size == width.size &&
         is_plain(height) && is_plain(width);
}

}  // namespace

bool winograd_pays(const ConvProblem& problem) {
  if (!has_transform(problem.shape)) return false;
  const ConvShape shape =
      problem.pass == ConvPass::kBackwardInput ? mirrored(problem.shape) : problem.shape;
  if (!has_transform(shape)) return false;
  // In the time of one vector multiplication: a transform of a tile, and of a channel's filter.
  constexpr double kTileCost = 300, kFilterCost = 700;
  const Tiling tiling(shape);
  const Window& w = shape.window;
  const auto tiles = static_cast<double>(tiling.tiles()),
             channels = static_cast<double>(w.channels);
  const auto in = static_cast<double>(whole_lines(w.channels)) / kLine;
  const auto out = static_cast<double>(whole_lines(shape.filters)) / kLine;
  const double direct = channels * out *
                        static_cast<double>(w.batch * w.height.output * w.width.output *
                                            w.height.size * w.width.size);
  const double own =
      tiles * (kPoints * channels * out + kTileCost * (in + out)) + kFilterCost * channels * out;
  return own < 0.8 * direct;
}

std::unique_ptr<ConvMethod> conv_by_winograd(const ConvProblem& problem) {
  if (!has_transform(problem.shape)) return nullptr;
  if (problem.pass == ConvPass::kBackwardInput) {
    std::unique_ptr<ConvMethod> forward = conv_by_winograd({mirrored(problem.shape)});
    return forward ? input_gradient_by(std::move(forward), problem.shape) : nullptr;
  }
  if (!Tiling(problem.shape).has_rim()) return std::make_unique<WinogradMethod>(problem, nullptr);
  std::unique_ptr<ConvMethod> rim =
      problem.pass == ConvPass::kForward ? rim_by_taps(problem) : nullptr;
  return rim ? std::make_unique<WinogradMethod>(problem, std::move(rim)) : nullptr;
}

}  // namespace hansa::kernels
