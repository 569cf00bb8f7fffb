#include <algorithm>
#include <vector>

#include "hansa/backends/cpu/kernels/conv_images.h"
#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/conv_bands.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/winograd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// A band is 4 lines of output, from 8 lines of input and the filter's 5 rows.
constexpr size_t kBand = 4, kRows = 5, kPoints = 8;
// Bands go through the steps together until they have so many pixels, which tiles of 6 or 8 cover.
constexpr size_t kChunkPixels = 24;

class Bands {
 public:
  Bands(const ConvProblem& problem, const ConvArgs& args)
      : window_(problem.shape.window),
        args_(args),
        bias_(problem.has_bias ? args.bias : nullptr),
        activation_(problem.activation),
        filters_(problem.shape.filters),
        padded_filters_(hwy::RoundUpTo(filters_, kLanes)),
        width_(window_.width.output),
        run_(window_.width.size * window_.channels),
        input_line_(window_.width.input * window_.channels),
        line_(hwy::RoundUpTo(input_line_ + 2 * run_, kLanes)),
        per_image_(hwy::DivCeil(window_.height.output, kBand)),
        chunk_(hwy::DivCeil(kChunkPixels, width_)),
        offsets_(hwy::RoundUpTo(chunk_ * width_, kChunkPixels)) {
    for (size_t pixel = 0; pixel < chunk_ * width_; ++pixel)
      offsets_[pixel] = pixel / width_ * kPoints * line_ + pixel % width_ * window_.channels;
    const size_t weights = kPoints * run_ * padded_filters_, inputs = chunk_ * kPoints * line_;
    const size_t sums = offsets_.size() * kPoints * padded_filters_;
    weights_ = zeroed_thread_buffer(weights + inputs + sums + line_);
    inputs_ = weights_ + weights;
    sums_ = inputs_ + inputs;
    padding_ = sums_ + sums;
  }

  void run(Range images) const {
    transform_filter();
    const size_t end = (images.first + images.count) * per_image_;
    for (size_t first = images.first * per_image_; first < end; first += chunk_) {
      const size_t count = std::min(chunk_, end - first);
      for (size_t i = 0; i < count; ++i) transform_input(first + i, inputs_ + i * kPoints * line_);
      size_t f = 0;
      for (; f + 2 * kLanes <= padded_filters_; f += 2 * kLanes) multiply<6, 2>(count * width_, f);
      if (f < padded_filters_) multiply<8, 1>(count * width_, f);
      for (size_t i = 0; i < count; ++i)
        transform_sums(sums_ + i * width_ * kPoints * padded_filters_, first + i);
    }
  }

 private:
  void transform_filter() const {
    for (size_t k = 0; k < run_; ++k) {
      for_each_vector(filters_, [&](size_t f, auto lanes) HWY_ATTR {
        Vector rows[kRows], points[kPoints];
        for (size_t i = 0; i < kRows; ++i)
          rows[i] = lanes.load(args_.second + (i * run_ + k) * filters_ + f);
        BandTransform<&AxisMatrices::filter, true>::apply(rows, points);
        for (size_t p = 0; p < kPoints; ++p)
          store(points[p], weights_ + (p * run_ + k) * padded_filters_ + f);
      });
    }
  }

  // A line is contiguous over pixels and channels, so few channels leave no lane empty.
  HWY_FLATTEN void transform_input(size_t band, float* to) const {
    const WindowAxis& height = window_.height;
    const float* lines[kPoints];
    const int64_t image = band / per_image_;
    auto y = static_cast<int64_t>(band % per_image_ * kBand);
    for (const float*& from : lines) {
      from = y >= height.input ? padding_ : args_.first + (image * height.input + y) * input_line_;
      ++y;
    }
    to += window_.width.pad_before * window_.channels;
    const size_t line = line_;
    for_each_vector(input_line_, [&](size_t at, auto lanes) HWY_ATTR {
      Vector d[kPoints], points[kPoints];
      HANSA_UNROLL
      for (size_t i = 0; i < kPoints; ++i) d[i] = lanes.load(lines[i] + at);
      BandTransform<&AxisMatrices::input, true>::apply(d, points);
      HANSA_UNROLL
      for (size_t p = 0; p < kPoints; ++p) store(points[p], to + p * line + at);
    });
  }

  // At each point, a convolution along the line.
  template <size_t kPixels, size_t kVectors>
  HWY_NOINLINE void multiply(size_t pixels, size_t first_filter) const {
    const size_t run = run_, filters = padded_filters_;
    for (size_t point = 0; point < kPoints; ++point) {
      for (size_t first = 0; first < pixels; first += kPixels) {
        const float* input[kPixels];
        Vector sums[kPixels * kVectors];
        HANSA_UNROLL
        for (size_t p = 0; p < kPixels; ++p)
          input[p] = inputs_ + point * line_ + offsets_[first + p];
        HANSA_UNROLL
        for (Vector& sum : sums) sum = zeros();
        const float* weights = weights_ + point * run * filters + first_filter;
        size_t k = 0;
        do {
          Vector row[kVectors];
          HANSA_UNROLL
          for (size_t v = 0; v < kVectors; ++v) row[v] = in_register(load(weights + v * kLanes));
          HANSA_UNROLL
          for (size_t s = 0; s < kPixels * kVectors; ++s)
            sums[s] = hn::MulAdd(splat(input[s / kVectors][k]), row[s % kVectors], sums[s]);
          weights += filters;
        } while (++k < run);
        float* const to = sums_ + (first * kPoints + point) * filters + first_filter;
        HANSA_UNROLL
        for (size_t s = 0; s < kPixels * kVectors; ++s)
          store(sums[s], to + s / kVectors * kPoints * filters + s % kVectors * kLanes);
      }
    }
  }

  HWY_FLATTEN void transform_sums(const float* sums, size_t band) const {
    const size_t height = window_.height.output, y = band % per_image_ * kBand;
    const size_t lines = std::min(kBand, height - y), width = width_;
    const size_t filters = filters_, stride = padded_filters_;
    const bool rectifies = activation_ == Activation::kRelu;
    float* const output = args_.result + (band / per_image_ * height + y) * width * filters;
    for_each_vector(filters, [&](size_t f, auto lanes) HWY_ATTR {
      const Vector bias = bias_ ? lanes.load(bias_ + f) : zeros();
      for (size_t x = 0; x < width; ++x) {
        Vector m[kPoints], results[kBand];
        HANSA_UNROLL
        for (size_t p = 0; p < kPoints; ++p) m[p] = load(sums + (x * kPoints + p) * stride + f);
        BandTransform<&AxisMatrices::output, false>::apply(m, results);
        HANSA_UNROLL
        for (size_t i = 0; i < kBand; ++i) {
          const Vector sum = hn::Add(results[i], bias);
          if (i < lines)
            lanes.store(rectifies ? relu(sum) : sum, output + (i * width + x) * filters + f);
        }
      }
    });
  }

  Window window_;
  ConvArgs args_;
  const float* bias_;
  Activation activation_;
  size_t filters_;
  size_t padded_filters_;
  size_t width_;
  // In floats: a row of the window, a line of the image, and one with room for its padding.
  size_t run_;
  size_t input_line_;
  size_t line_;
  // In bands.
  size_t per_image_;
  size_t chunk_;
  // Where the windows of a chunk's pixels start in `inputs_`.
  std::vector<size_t> offsets_;
  float* weights_;
  float* inputs_;
  float* sums_;
  float* padding_;
};

void convolve_bands(const ConvProblem& problem, const ConvArgs& args, Range images) {
  Bands(problem, args).run(images);
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(convolve_bands);

bool suits_bands(const Window& window) {
  const auto& [batch, height, width, channels] = window;
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.stride == 1 && axis.dilation == 1 && axis.pad_before >= 0 && axis.output > 0 &&
           axis.input > 0 && axis.size > 0 && Interior(axis).count == axis.output;
  };
  // A line whose window is partly padding would have a whole band's error on fewer terms.
  const bool is_padded = height.pad_before > 0 || height.output > height.input - height.size + 1;
  return height.size == 5 && !is_padded && is_plain(height) && is_plain(width);
}

std::unique_ptr<ConvMethod> conv_by_bands(const ConvProblem& problem) {
  const Window& window = problem.shape.window;
  if (problem.pass != ConvPass::kForward || !suits_bands(window) ||
      std::min({window.batch, window.channels, problem.shape.filters}) == 0) {
    return nullptr;
  }
  return forward_by_images(problem, [](const ConvProblem& own, const ConvArgs& args, Range images) {
    HWY_DYNAMIC_DISPATCH(convolve_bands)(own, args, images);
  });
}

}  // namespace hansa::kernels
#endif
