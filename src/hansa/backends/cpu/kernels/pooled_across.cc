#include <algorithm>
#include <array>
#include <utility>

#include "hansa/backends/cpu/kernels/conv_images.h"
#include "hansa/backends/cpu/kernels/even_split.h"
#include "hansa/backends/cpu/kernels/pooled_conv.h"
#include "hansa/backends/cpu/kernels/targets.h"
#include "hansa/backends/cpu/kernels/workspace.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/pooled_across.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/choices-inl.h"
#include "hansa/backends/cpu/kernels/lanes-inl.h"
#include "hansa/backends/cpu/kernels/multiply-inl.h"
#include "hansa/backends/cpu/kernels/winograd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// A tile is two pixels by so many filters.
constexpr size_t kMostFilters = 6;

/// A band is some lines of output. It is made from as many sums along lines or, if `kTransforms`,
/// from those at the points of Winograd's method. Each value here is a vector of images.
template <bool kTransforms>
class Across {
  static constexpr size_t kBand = kTransforms ? 4 : 2, kSums = kTransforms ? 8 : 2;

 public:
  Across(const ConvProblem& problem, const ConvArgs& args)
      : window_(problem.shape.window),
        args_(args),
        bias_(problem.has_bias ? args.bias : nullptr),
        rectifies_(problem.activation == Activation::kRelu),
        filters_(problem.shape.filters),
        height_(window_.height.output / 2),
        width_(window_.width.output / 2),
        run_(window_.width.size * window_.channels),
        line_((2 * width_ + window_.width.size - 1) * window_.channels * kLanes),
        lines_(hwy::RoundUpTo(2 * height_, kBand) + window_.height.size - 1),
        weights_stride_(hwy::RoundUpTo(run_ * filters_, kLanes)),
        pooled_floats_(kBand / 2 * width_ * filters_ * kLanes),
        images_(zeroed_thread_buffer(lines_ * line_)),
        points_(kSums * line_),
        weights_(kSums * weights_stride_),
        pooled_(2 * pooled_floats_) {}

  void run(Range images) const {
    static constexpr auto kLoops = make_loops(std::make_index_sequence<kMostFilters>());
    if (kTransforms) {
      transform<BandTransform<&AxisMatrices::filter, true>>(args_.second, run_ * filters_,
                                                            weights_.data(), weights_stride_);
    }
    const EvenSplit parts(filters_, kMostFilters);
    for (size_t done = 0; done < images.count; done += kLanes) {
      const Range group{images.first + done, std::min(kLanes, images.count - done)};
      for (size_t y = 0, loaded = 0; y < 2 * height_; y += kBand) {
        while (loaded < y + kBand + window_.height.size - 1) load_line(group, loaded++);
        const float* const lines = images_ + y * line_;
        if (kTransforms)
          transform<BandTransform<&AxisMatrices::input, true>>(lines, line_, points_.data(), line_);
        for (size_t part = 0, first = 0; part < parts.parts(); first += parts.size(part++))
          (this->*kLoops[parts.size(part) - 1])(kTransforms ? points_.data() : lines, first);
        store_lines(group, y / 2);
      }
    }
  }

 private:
  template <size_t... kIndex>
  static constexpr auto make_loops(std::index_sequence<kIndex...>) {
    return std::array{&Across::pool_band<kIndex + 1>...};
  }

  template <typename Axis>
  static HWY_FLATTEN void transform(const float* lines, size_t length, float* to, size_t stride) {
    for_each_vector(length, [&](size_t at, auto lanes) HWY_ATTR {
      Vector x[Axis::kIn], y[Axis::kOut];
      HANSA_UNROLL
      for (size_t i = 0; i < Axis::kIn; ++i) x[i] = lanes.load(lines + i * length + at);
      Axis::apply(x, y);
      HANSA_UNROLL
      for (size_t i = 0; i < Axis::kOut; ++i) store(y[i], to + i * stride + at);
    });
  }

  // Leaves zero the padding, and what no pooled output reads.
  void load_line(Range group, size_t line) const {
    const auto& [batch, height, width, channels] = window_;
    const int64_t y = static_cast<int64_t>(line) - height.pad_before;
    if (y < 0 || y >= height.input || line >= 2 * height_ + height.size - 1) return;
    const size_t image = height.input * width.input * channels,
                 skipped = width.pad_before * channels;
    into_lanes(args_.first + group.first * image + y * width.input * channels, group.count, image,
               std::min<size_t>(width.input * channels, line_ / kLanes - skipped),
               images_ + line * line_ + skipped * kLanes);
  }

  void store_lines(Range group, size_t y) const {
    const size_t line = width_ * filters_, at = (group.first * height_ + y) * line;
    const size_t count = std::min(kBand / 2, height_ - y) * line;
    out_of_lanes(pooled_.data(), count, args_.result + at, group.count, height_ * line);
    if (args_.choices == nullptr) return;
    out_of_lanes(pooled_.data() + pooled_floats_, count,
                 reinterpret_cast<float*>(args_.choices + at), group.count, height_ * line);
  }

  template <size_t kFilters>
  HWY_FLATTEN void pool_band(const float* lines, size_t first_filter) const {
    const size_t pixel = window_.channels * kLanes, filters = filters_, run = run_, line = line_;
    const size_t rows = kTransforms ? 1 : window_.height.size;
    for (size_t x = 0; x < width_; ++x) {
      Vector all[kSums][2 * kFilters];
      for (size_t index = 0; index < kSums; ++index) {
        Vector sums[2 * kFilters];
        HANSA_UNROLL
        for (Vector& sum : sums) sum = zeros();
        const float* weights =
            (kTransforms ? weights_.data() + index * weights_stride_ : args_.second) + first_filter;
        size_t row = 0;
        do {
          const float* input = lines + (index + row) * line + 2 * x * pixel;
          const float* const end = input + run * kLanes;
          do {
            const Vector pair[] = {load(input), load(input + pixel)};
            HANSA_UNROLL
            for (size_t s = 0; s < 2 * kFilters; ++s)
              add_product(sums[s], splat(weights[s / 2]), pair[s % 2]);
            weights += filters;
          } while ((input += kLanes) != end);
        } while (++row < rows);
        HANSA_UNROLL
        for (size_t s = 0; s < 2 * kFilters; ++s) all[index][s] = sums[s];
      }
      for (size_t f = 0; f < kFilters; ++f) pool(all, 2 * f, x, first_filter + f);
    }
  }

  template <size_t kWidth>
  HWY_INLINE void pool(const Vector (&all)[kSums][kWidth], size_t left, size_t x,
                       size_t filter) const {
    const Vector bias = bias_ == nullptr ? zeros() : splat(bias_[filter]);
    Vector columns[2][kBand];
    HANSA_UNROLL
    for (size_t side = 0; side < 2; ++side) {
      Vector sums[kSums];
      HANSA_UNROLL
      for (size_t i = 0; i < kSums; ++i) sums[i] = in_register(all[i][left + side]);
      if constexpr (kTransforms)
        BandTransform<&AxisMatrices::output, false>::apply(sums, columns[side]);
      HANSA_UNROLL
      for (size_t i = 0; i < kBand; ++i)
        columns[side][i] = hn::Add(kTransforms ? columns[side][i] : sums[i], bias);
    }
    HANSA_UNROLL
    for (size_t i = 0; i < kBand; i += 2) {
      Maximum best =
          first_maximum(columns[0][i], columns[1][i], columns[0][i + 1], columns[1][i + 1]);
      if (rectifies_)
        best = {relu(best.value), hn::IfThenZeroElse(hn::Le(best.value, zeros()), best.choice)};
      float* const to = pooled_.data() + ((i / 2 * width_ + x) * filters_ + filter) * kLanes;
      store(best.value, to);
      store(best.choice, to + pooled_floats_);
    }
  }

  Window window_;
  ConvArgs args_;
  const float* bias_;
  bool rectifies_;
  size_t filters_;
  // Of the pooled result.
  size_t height_;
  size_t width_;
  // The values in a row of the window, and the floats in a padded line.
  size_t run_;
  size_t line_;
  size_t lines_;
  size_t weights_stride_;
  size_t pooled_floats_;
  float* images_;
  Workspace points_;
  Workspace weights_;
  // A band's maxima, and then its choices.
  Workspace pooled_;
};

void pool_across(const ConvProblem& problem, const ConvArgs& args, Range images) {
  const Window& window = problem.shape.window;
  // With fewer terms in a row, the transforms would neither pay nor be precise enough.
  if (window.channels > 1 && window.width.size >= 4 && suits_bands(window) &&
      !has_zero_bias(problem, args))
    return Across<true>(problem, args).run(images);
  Across<false>(problem, args).run(images);
}

size_t count_lanes() { return kLanes; }

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(pool_across);
HWY_EXPORT(count_lanes);

size_t images_across() { return HWY_DYNAMIC_DISPATCH(count_lanes)(); }

std::unique_ptr<ConvMethod> pooled_across_images(const ConvProblem& problem) {
  const auto& [batch, height, width, channels] = problem.shape.window;
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.stride == 1 && axis.dilation == 1 && axis.output > 1 && axis.pad_before >= 0 &&
           axis.pad_before < axis.size;
  };
  // A group of images must stay in the second-level cache.
  constexpr int64_t kMostValues = 8192;
  if (!is_plain(height) || !is_plain(width) || problem.shape.in_bfloat16 ||
      std::min({batch, channels, problem.shape.filters}) == 0 ||
      (height.output + height.size) * (width.output + width.size) * channels > kMostValues) {
    return nullptr;
  }
  const ImageLoop loop = [](const ConvProblem& own, const ConvArgs& args, Range images) {
    HWY_DYNAMIC_DISPATCH(pool_across)(own, args, images);
  };
  return forward_by_images(problem, loop, images_across());
}

}  // namespace hansa::kernels
#endif
