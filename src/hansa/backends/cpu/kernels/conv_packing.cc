#include <algorithm>
#include <cstring>

#include "hansa/backends/cpu/kernels/conv_methods.h"
#include "hansa/backends/cpu/kernels/packed_product.h"
#include "hansa/backends/cpu/kernels/packing.h"
#include "hansa/backends/cpu/kernels/tile_kernel.h"
#include "hansa/base/threads.h"

namespace hansa::kernels {
namespace {

size_t input_count(const Window& w) {
  return w.batch * w.height.input * w.width.input * w.channels;
}
size_t output_pixels(const Window& w) { return w.batch * w.height.output * w.width.output; }
size_t patch_size(const Window& w) { return w.height.size * w.width.size * w.channels; }

/// Stores the values, rounded, in words of one term or of two, and zeros up to a cache line.
void round_values(const float* from, size_t count, size_t terms_per_word, std::byte* to) {
  const Packing packing = packing_for(false, true, terms_per_word);
  const size_t step = kWordGroup * terms_per_word;
  share(count, 100'000, step, [&](size_t first, size_t size) {
    packing.along(from + first, size,
                  {reinterpret_cast<float*>(to) + first / terms_per_word, 1,
                   (size + step - 1) / step * kWordGroup});
  });
}

/// A part of the window of one output, with values of `bytes` bytes. It is copied to `buffer`,
/// unless it is adjacent in the image.
const void* window_part(const Window& window, const std::byte* images, size_t bytes, size_t output,
                        size_t first, size_t count, void* buffer) {
  const auto& [batch, height, width, channels] = window;
  const auto pixel = static_cast<int64_t>(output), line = pixel / width.output;
  const int64_t top = line % height.output * height.stride - height.pad_before;
  const int64_t left = pixel % width.output * width.stride - width.pad_before;
  const int64_t image = line / height.output * height.input;
  const auto tap = static_cast<int64_t>(first / channels);
  int64_t i = tap / width.size, j = tap % width.size;
  for (size_t done = 0, channel = first % channels; done < count; channel = 0) {
    const size_t size = std::min(channels - channel, count - done);
    const int64_t y = top + i * height.dilation, x = left + j * width.dilation;
    std::byte* const to = static_cast<std::byte*>(buffer) + done * bytes;
    if (y < 0 || y >= height.input || x < 0 || x >= width.input) {
      std::memset(to, 0, size * bytes);
    } else {
      const std::byte* from =
          images + (((image + y) * width.input + x) * channels + channel) * bytes;
      if (size == count) return from;
      std::memcpy(to, from, size * bytes);
    }
    done += size;
    j = j + 1 < width.size ? j + 1 : 0;
    if (j == 0) ++i;
  }
  return buffer;
}

/// Where windows overlap, scratch holds the images in bfloat16, so that each is rounded once.
class PackingConv final : public ConvMethod {
 public:
  PackingConv(const ConvProblem& problem, const TileKernel* tile)
      : problem_(problem),
        window_(problem.shape.window),
        tile_(tile),
        narrows_(problem.shape.in_bfloat16 &&
                 output_pixels(window_) * patch_size(window_) > input_count(window_)) {}

  size_t scratch_bytes() const override {
    return narrows_ ? pad_scratch(2 * input_count(window_)) : 0;
  }

  void run(const ConvArgs& args, std::byte* scratch) const override {
    if (narrows_) round_values(args.first, input_count(window_), 2, scratch);
    const std::byte* images = narrows_ ? scratch : reinterpret_cast<const std::byte*>(args.first);
    const bool of_filter = problem_.pass == ConvPass::kBackwardFilter;
    const size_t pixels = output_pixels(window_), filters = problem_.shape.filters;
    multiply_packed({.m = of_filter ? patch_size(window_) : pixels,
                     .n = filters,
                     .k = of_filter ? pixels : patch_size(window_),
                     .a = {.transposed = of_filter, .is_narrow = narrows_},
                     .b = {args.second, filters},
                     .args = {.out = args.result,
                              .bias = problem_.has_bias ? args.bias : nullptr,
                              .activation = problem_.activation},
                     .out_stride = filters,
                     .in_bfloat16 = problem_.shape.in_bfloat16,
                     .gather_a =
                         [&](size_t line, size_t first, size_t count, void* buffer) {
                           return window_part(window_, images, narrows_ ? 2 : 4, line, first, count,
                                              buffer);
                         }},
                    tile_);
  }

 private:
  ConvProblem problem_;
  Window window_;
  const TileKernel* tile_;
  bool narrows_;
};

class RoundedCopies final : public ConvMethod {
 public:
  RoundedCopies(const ConvProblem& problem, std::unique_ptr<ConvMethod> method)
      : method_(std::move(method)) {
    const auto& [window, filters, in_bfloat16] = problem.shape;
    const size_t weights = patch_size(window) * filters;
    first_ = problem.pass == ConvPass::kBackwardInput ? weights : input_count(window);
    second_ = problem.pass == ConvPass::kForward ? weights : output_pixels(window) * filters;
  }

  size_t scratch_bytes() const override {
    return bytes(first_) + bytes(second_) + method_->scratch_bytes();
  }

  void run(const ConvArgs& args, std::byte* scratch) const override {
    std::byte* const second = scratch + bytes(first_);
    round_values(args.first, first_, 1, scratch);
    round_values(args.second, second_, 1, second);
    method_->run({reinterpret_cast<float*>(scratch), reinterpret_cast<float*>(second), args.bias,
                  args.result},
                 second + bytes(second_));
  }

 private:
  static size_t bytes(size_t floats) { return pad_scratch(floats * sizeof(float)); }

  std::unique_ptr<ConvMethod> method_;
  size_t first_ = 0;
  size_t second_ = 0;
};

}  // namespace

std::unique_ptr<ConvMethod> conv_by_packing(const ConvProblem& problem, const TileKernel* tile) {
  const ConvShape& shape = problem.shape;
  const Window& window = shape.window;
  if (input_count(window) == 0 || output_pixels(window) == 0 || patch_size(window) == 0 ||
      shape.filters == 0) {
    return nullptr;
  }
  if (problem.pass != ConvPass::kBackwardInput) return std::make_unique<PackingConv>(problem, tile);
  if (window.height.stride > 1 || window.width.stride > 1) return conv_by_patches(problem);
  return input_gradient_by(conv_by_packing({mirrored(shape)}, tile), shape);
}

std::unique_ptr<ConvMethod> on_rounded_copies(const ConvProblem& problem,
                                              std::unique_ptr<ConvMethod> method) {
  return std::make_unique<RoundedCopies>(problem, std::move(method));
}

}  // namespace hansa::kernels
