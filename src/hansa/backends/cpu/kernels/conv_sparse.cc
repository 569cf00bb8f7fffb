#include <algorithm>
#include <vector>

#include "hansa/backends/cpu/kernels/conv_methods.h"
#include "hansa/backends/cpu/kernels/reduce.h"
#include "hansa/backends/cpu/kernels/strips.h"

namespace hansa::kernels {
namespace {

// The strips and the gradients of one image must stay in the second-level cache.
constexpr size_t kMostFloats = 65'536;
// The share of zeros is judged from at most so many images.
constexpr size_t kSampledImages = 4;

size_t round_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

// The positions along an axis that its windows cover, with the padding.
size_t covered(const WindowAxis& axis) { return (axis.output - 1) * axis.stride + axis.size; }

Strips strips_of(const Window& window) {
  const size_t run = round_up(window.width.size * window.channels, Strips::kRunStep);
  const size_t rows = covered(window.height);
  // An odd number of cache lines spreads a line of windows over the cache's sets.
  return {.count = static_cast<size_t>(window.width.output),
          .rows = rows,
          .run = run,
          .stride = round_up(rows * run, Strips::kSlack) | Strips::kSlack,
          .image_line = covered(window.width) * window.channels + Strips::kRunStep,
          .image_step = static_cast<size_t>(window.width.stride * window.channels)};
}

class SparseGradient final : public ConvMethod {
 public:
  SparseGradient(const ConvProblem& problem, double most_nonzero, std::unique_ptr<ConvMethod> dense)
      : pass_(problem.pass),
        window_(problem.shape.window),
        filters_(problem.shape.filters),
        strips_(strips_of(window_)),
        length_(window_.height.size * strips_.run),
        filter_stride_(round_up(length_, Strips::kSlack)),
        inputs_(window_.height.input * window_.width.input * window_.channels),
        outputs_(window_.height.output * window_.width.output * filters_),
        weights_(window_.height.size * window_.width.size * window_.channels * filters_),
        most_nonzero_(most_nonzero),
        dense_(std::move(dense)) {
    for (int64_t y = 0; y < window_.height.output; ++y) {
      for (size_t x = 0; x < strips_.count; ++x)
        windows_.push_back(x * strips_.stride + y * window_.height.stride * strips_.run);
    }
    strips_at_ = with_slack(filters_ * filter_stride_);
    image_at_ = strips_at_ + with_slack(strips_.count * strips_.stride);
    marks_at_ = image_at_ + with_slack(strips_.rows * strips_.image_line);
  }

  size_t scratch_bytes() const override {
    const size_t marks = filters_ * mark_words(windows_.size()) * sizeof(uint64_t);
    return std::max(dense_->scratch_bytes(), marks_at_ * sizeof(float) + marks);
  }

  // Zero times a value that is not finite is NaN. This method leaves out such products and makes
  // others of its own, so it stands only if the other operand and the result are finite.
  void run(const ConvArgs& args, std::byte* scratch) const override {
    float* const floats = reinterpret_cast<float*>(scratch);
    const bool of_filter = pass_ == ConvPass::kBackwardFilter;
    const size_t inputs = window_.batch * inputs_;
    if (is_sparse(args.second, floats) && all_finite(args.first, of_filter ? inputs : weights_)) {
      std::fill_n(floats, marks_at_, 0.0f);
      of_filter ? filter_gradient(args, floats) : input_gradient(args, floats);
      if (all_finite(args.result, of_filter ? weights_ : inputs)) return;
    }
    dense_->run(args, scratch);
  }

 private:
  static size_t with_slack(size_t floats) {
    return round_up(floats, Strips::kSlack) + Strips::kSlack;
  }

  Nonzeros unmarked(const float* output_grad, size_t image, float* scratch) const {
    return {.gradients = output_grad + image * outputs_,
            .pixels = windows_.size(),
            .filters = filters_,
            .marks = reinterpret_cast<uint64_t*>(scratch + marks_at_),
            .windows = windows_.data(),
            .length = length_,
            .filter_stride = filter_stride_};
  }

  Nonzeros nonzeros(const float* output_grad, size_t image, float* scratch) const {
    Nonzeros result = unmarked(output_grad, image, scratch);
    mark_nonzeros(result);
    return result;
  }

  bool is_sparse(const float* output_grad, float* scratch) const {
    const size_t batch = window_.batch, images = std::min(kSampledImages, 1 + batch / 8);
    size_t count = 0;
    for (size_t i = 0; i < images; ++i)
      count += mark_nonzeros(unmarked(output_grad, i * batch / images, scratch));
    return static_cast<double>(count) <= most_nonzero_ * static_cast<double>(images * outputs_);
  }

  // Calls `body(offset in the filter, offset in scratch)` for each weight.
  template <typename Body>
  void for_each_weight(const Body& body) const {
    const size_t row = window_.width.size * window_.channels;
    size_t weight = 0;
    for (size_t start = 0; start < length_; start += strips_.run) {
      for (size_t k = start; k < start + row; ++k) {
        for (size_t f = 0; f < filters_; ++f) body(weight++, f * filter_stride_ + k);
      }
    }
  }

  // Calls `body(offset in the image, offset in scratch, floats)` for each line that is read.
  template <typename Body>
  void for_each_line(const Body& body) const {
    const auto& [batch, height, width, channels] = window_;
    const auto reached = [](const WindowAxis& axis) {
      return std::min<size_t>(axis.input, covered(axis) - axis.pad_before);
    };
    for (size_t y = 0; y < reached(height); ++y) {
      body(y * width.input * channels,
           image_at_ + (y + height.pad_before) * strips_.image_line + width.pad_before * channels,
           reached(width) * channels);
    }
  }

  void filter_gradient(const ConvArgs& args, float* scratch) const {
    for (int64_t image = 0; image < window_.batch; ++image) {
      for_each_line([&](size_t from, size_t to, size_t count) {
        std::copy_n(args.first + image * inputs_ + from, count, scratch + to);
      });
      unfold_strips(strips_, scratch + image_at_, scratch + strips_at_);
      add_to_filters(nonzeros(args.second, image, scratch), scratch + strips_at_, scratch);
    }
    for_each_weight([&](size_t weight, size_t at) { args.result[weight] = scratch[at]; });
  }

  void input_gradient(const ConvArgs& args, float* scratch) const {
    for_each_weight([&](size_t weight, size_t at) { scratch[at] = args.first[weight]; });
    for (int64_t image = 0; image < window_.batch; ++image) {
      float* const result = args.result + image * inputs_;
      std::fill_n(result, inputs_, 0.0f);
      std::fill(scratch + image_at_, scratch + marks_at_, 0.0f);
      add_to_windows(nonzeros(args.second, image, scratch), scratch, scratch + strips_at_);
      fold_strips(strips_, scratch + strips_at_, scratch + image_at_);
      for_each_line([&](size_t to, size_t from, size_t count) {
        std::copy_n(scratch + from, count, result + to);
      });
    }
  }

  ConvPass pass_;
  Window window_;
  size_t filters_;
  Strips strips_;
  size_t length_;
  size_t filter_stride_;
  // Of one image.
  size_t inputs_;
  size_t outputs_;
  size_t weights_;
  double most_nonzero_;
  std::unique_ptr<ConvMethod> dense_;
  std::vector<uint32_t> windows_;
  // Scratch holds the filters, the strips, the padded image and the marks.
  size_t strips_at_ = 0;
  size_t image_at_ = 0;
  size_t marks_at_ = 0;
};

}  // namespace

std::unique_ptr<ConvMethod> skipping_zeros(const ConvProblem& problem, double most_nonzero,
                                           std::unique_ptr<ConvMethod> dense) {
  const Window& window = problem.shape.window;
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.dilation == 1 && axis.input > 0 && axis.output > 0 && axis.pad_before >= 0 &&
           axis.pad_before < axis.size;
  };
  if (problem.pass == ConvPass::kForward || !is_plain(window.height) || !is_plain(window.width) ||
      std::min({window.batch, window.channels, problem.shape.filters}) == 0) {
    return dense;
  }
  const Strips strips = strips_of(window);
  const size_t outputs = window.height.output * window.width.output * problem.shape.filters;
  if (std::max(strips.count * strips.stride, outputs) >= kMostFloats) return dense;
  return std::make_unique<SparseGradient>(problem, most_nonzero, std::move(dense));
}

}  // namespace hansa::kernels
