// A pooled gradient that is not zero pairs one filter with the one window that its choice names.
#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "hansa/backends/cpu/kernels/conv_images.h"
#include "hansa/backends/cpu/kernels/pooled_conv.h"
#include "hansa/backends/cpu/kernels/reduce.h"
#include "hansa/backends/cpu/kernels/window_sums.h"

namespace hansa::kernels {
namespace {

constexpr size_t kSlack = WindowLayout::kSlack;
// So much of the images and their gradients stays in the first-level cache as the filters pass.
constexpr size_t kGroupFloats = 6144;
// One image must stay in the second.
constexpr size_t kMostFloats = 65'536;

size_t whole_vectors(size_t floats) { return (floats + kSlack - 1) / kSlack * kSlack; }

/// The positions along an axis that the windows of pooled outputs cover, with the padding.
size_t covered(const WindowAxis& axis) {
  return (axis.output / 2 * 2 - 1) * axis.stride + axis.size;
}

/// Appends without a branch, which no processor could predict.
void add_unless_zero(ScaledWindow*& end, float scale, uint32_t start) {
  *end = {scale, start};
  end += (std::bit_cast<uint32_t>(scale) << 1) != 0 ? 1 : 0;
}

class ChosenGradient final : public ConvMethod {
 public:
  ChosenGradient(const ConvProblem& problem, std::unique_ptr<ConvMethod> dense)
      : pass_(problem.pass),
        window_(problem.shape.window),
        filters_(problem.shape.filters),
        run_(window_.width.size * window_.channels),
        line_(covered(window_.width) * window_.channels),
        padded_(covered(window_.height) * line_),
        inputs_(window_.height.input * window_.width.input * window_.channels),
        pixels_(window_.height.output / 2 * (window_.width.output / 2)),
        group_(std::max<size_t>(kGroupFloats / (padded_ + 2 * pixels_ * filters_), 1)),
        dense_(std::move(dense)) {
    const size_t width = window_.width.output / 2;
    for (size_t pixel = 0; pixel < group_ * pixels_; ++pixel) {
      for (size_t choice = 0; choice < 4; ++choice) {
        const size_t y = pixel % pixels_ / width * 2 + choice / 2,
                     x = pixel % width * 2 + choice % 2;
        starts_.push_back(pixel / pixels_ * padded_ + y * window_.height.stride * line_ +
                          x * window_.width.stride * window_.channels);
      }
    }
  }

  size_t scratch_bytes() const override { return dense_->scratch_bytes(); }

  // Zero times a value that is not finite is NaN. This method leaves out such products and makes
  // others of its own, so it stands only if the other operand and the result are finite.
  void run(const ConvArgs& args, std::byte* scratch) const override {
    const bool of_filter = pass_ == ConvPass::kBackwardFilter;
    const size_t inputs = window_.batch * inputs_, weights = window_.height.size * run_ * filters_;
    if (all_finite(args.first, of_filter ? inputs : weights)) {
      of_filter ? filter_gradient(args) : input_gradient(args);
      if (all_finite(args.result, of_filter ? weights : inputs)) return;
    }
    dense_->run(args, scratch);
  }

 private:
  bool needs_no_padding() const {
    return window_.height.pad_before == 0 && window_.width.pad_before == 0 && padded_ == inputs_ &&
           std::cmp_equal(covered(window_.width), window_.width.input);
  }

  /// Calls `body(offset in the image, offset in the padded one, floats)` for all that is read.
  template <typename Body>
  void for_each_line(const Body& body) const {
    if (needs_no_padding()) return body(0, 0, inputs_);
    const auto& [batch, height, width, channels] = window_;
    const auto reached = [](const WindowAxis& axis) {
      return std::min<size_t>(axis.input, covered(axis) - axis.pad_before);
    };
    for (size_t y = 0; y < reached(height); ++y) {
      body(y * width.input * channels,
           (y + height.pad_before) * line_ + width.pad_before * channels,
           reached(width) * channels);
    }
  }

  /// Calls `body(offset in the filter, filter, row, place in the row)` for each weight.
  template <typename Body>
  void for_each_weight(const Body& body) const {
    size_t weight = 0;
    for (int64_t row = 0; row < window_.height.size; ++row) {
      for (size_t k = 0; k < run_; ++k) {
        for (size_t f = 0; f < filters_; ++f) body(weight++, f, row, k);
      }
    }
  }

  void filter_gradient(const ConvArgs& args) const {
    const WindowLayout layout{static_cast<size_t>(window_.height.size), run_, line_,
                              whole_vectors(run_)};
    const size_t batch = window_.batch, filters = filters_, size = layout.rows * layout.to_stride;
    float* const sums = zeroed_thread_buffer(filters * size + group_ * padded_ + kSlack);
    float* const copies = sums + filters * size;
    std::vector<ScaledWindow> windows(group_ * pixels_);
    for (size_t first = 0; first < batch; first += group_) {
      const size_t count = std::min(group_, batch - first);
      const float* const images = args.first + first * inputs_;
      const bool is_copied = !needs_no_padding() || (batch - first - count) * inputs_ < kSlack;
      for (size_t i = 0; is_copied && i < count; ++i) {
        for_each_line([&](size_t from, size_t to, size_t floats) {
          std::copy_n(images + i * inputs_ + from, floats, copies + i * padded_ + to);
        });
      }
      for (size_t f = 0; f < filters; ++f) {
        const float* gradient = args.second + first * pixels_ * filters + f;
        const int32_t* choice = args.given_choices + first * pixels_ * filters + f;
        const uint32_t* const last = starts_.data() + 4 * count * pixels_;
        ScaledWindow* end = windows.data();
        size_t at = 0;
#pragma GCC unroll 4
        for (const uint32_t* starts = starts_.data(); starts != last; starts += 4, at += filters)
          add_unless_zero(end, gradient[at], starts[choice[at]]);
        add_windows(layout, {windows.data(), end}, is_copied ? copies : images, sums + f * size);
      }
    }
    for_each_weight([&](size_t weight, size_t f, size_t row, size_t k) {
      args.result[weight] = sums[f * size + row * layout.to_stride + k];
    });
  }

  // The four windows of a pooled pixel lie in one larger window, whose sum stays in registers. So
  // each filter is stored among zeros, in its left and in its right place.
  void input_gradient(const ConvArgs& args) const {
    const size_t down = window_.height.stride, right = window_.width.stride * window_.channels;
    const WindowLayout layout{window_.height.size + down, run_ + right, whole_vectors(run_ + right),
                              line_};
    const size_t filters = filters_, size = layout.rows * layout.from_stride;
    const size_t above = down * layout.from_stride, table = 2 * filters * size + above;
    float* const weights = zeroed_thread_buffer(table + padded_ + kSlack);
    float* const image = weights + table;
    for_each_weight([&](size_t weight, size_t f, size_t row, size_t k) {
      float* const left = weights + above + 2 * f * size + row * layout.from_stride + k;
      left[0] = left[size + right] = args.first[weight];
    });
    const std::array<size_t, 4> shifts = {above, above + size, 0, size};
    std::vector<ScaledWindow> windows(pixels_ * filters);
    std::vector<ScaledWindow*> ends(pixels_ + 1, windows.data());
    const float* gradient = args.second;
    const int32_t* choice = args.given_choices;
    for (int64_t index = 0; index < window_.batch; ++index) {
      // All lists come first, so that their lengths are known when the loops over them begin.
      for (size_t pixel = 0; pixel < pixels_; ++pixel, gradient += filters, choice += filters) {
        ScaledWindow* end = ends[pixel];
        for (size_t f = 0; f < filters; ++f)
          add_unless_zero(end, gradient[f], 2 * f * size + shifts[choice[f]]);
        ends[pixel + 1] = end;
      }
      std::fill_n(image, padded_, 0.0f);
      for (size_t pixel = 0; pixel < pixels_; ++pixel)
        add_windows(layout, {ends[pixel], ends[pixel + 1]}, weights, image + starts_[4 * pixel]);
      float* const result = args.result + index * inputs_;
      if (!needs_no_padding()) std::fill_n(result, inputs_, 0.0f);
      for_each_line([&](size_t to, size_t from, size_t floats) {
        std::copy_n(image + from, floats, result + to);
      });
    }
  }

  ConvPass pass_;
  Window window_;
  size_t filters_;
  // In floats: a row of the window, a padded line, a padded image, and one as it is given.
  size_t run_;
  size_t line_;
  size_t padded_;
  size_t inputs_;
  // An image's pooled ones.
  size_t pixels_;
  size_t group_;
  std::unique_ptr<ConvMethod> dense_;
  // Where the window starts, for each choice of each pixel in a group of padded images.
  std::vector<uint32_t> starts_;
};

}  // namespace

std::unique_ptr<ConvMethod> following_choices(const ConvProblem& problem,
                                              std::unique_ptr<ConvMethod> dense) {
  const auto& [batch, height, width, channels] = problem.shape.window;
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.dilation == 1 && axis.input > 0 && axis.output > 1 && axis.pad_before >= 0 &&
           axis.pad_before < axis.size;
  };
  if (!is_plain(height) || !is_plain(width) || problem.shape.in_bfloat16 ||
      std::min({batch, channels, problem.shape.filters}) == 0 ||
      covered(height) * covered(width) * channels > kMostFloats) {
    return nullptr;
  }
  return std::make_unique<ChosenGradient>(problem, std::move(dense));
}

}  // namespace hansa::kernels
