#include <algorithm>
#include <cmath>

#include "hansa/backends/cpu/kernels/conv_methods.h"

namespace hansa::kernels {
namespace {

/// Whether any of the flags that an output's taps read is set. They are `step` apart.
bool reads_any(const WindowAxis& axis, int64_t output, const uint8_t* flags, int64_t step) {
  for (int64_t tap = 0; tap < axis.size; ++tap) {
    const int64_t at = output * axis.stride - axis.pad_before + tap * axis.dilation;
    if (at >= 0 && at < axis.input && flags[at * step] != 0) return true;
  }
  return false;
}

class ExactOnBlanks final : public ConvMethod {
 public:
  ExactOnBlanks(const ConvProblem& problem, std::unique_ptr<ConvMethod> method)
      : problem_(problem), method_(std::move(method)) {}

  size_t scratch_bytes() const override {
    const Window& window = problem_.shape.window;
    const size_t flags = window.height.input * (window.width.input + window.width.output);
    return std::max(method_->scratch_bytes(), flags);
  }

  void run(const ConvArgs& args, std::byte* scratch) const override {
    method_->run(args, scratch);
    if (!has_zero_bias(problem_, args)) return;
    const auto& [batch, height, width, channels] = problem_.shape.window;
    const int64_t filters = problem_.shape.filters;
    const float* bias = problem_.has_bias ? args.bias : nullptr;
    for (int64_t image = 0; image < batch; ++image) {
      mend(args.first + image * height.input * width.input * channels, bias,
           args.result + image * height.output * width.output * filters,
           reinterpret_cast<uint8_t*>(scratch));
    }
  }

 private:
  void mend(const float* image, const float* bias, float* out, uint8_t* pixels) const {
    const auto& [batch, height, width, channels] = problem_.shape.window;
    const int64_t count = height.input * width.input;
    for (int64_t pixel = 0; pixel < count; ++pixel)
      pixels[pixel] = has_nonzero(image + pixel * channels, channels) ? 1 : 0;
    if (std::find(pixels, pixels + count, 0) == pixels + count) return;
    uint8_t* const lines = pixels + count;
    for (int64_t at = 0; at < height.input * width.output; ++at)
      lines[at] = reads_any(width, at % width.output, pixels + at / width.output * width.input, 1);
    for (int64_t at = 0; at < height.output * width.output; ++at) {
      if (!reads_any(height, at / width.output, lines + at % width.output, width.output))
        clear(out + at * problem_.shape.filters, bias);
    }
  }

  /// Half of what follows a ReLU is zero, so a branch for each value would be a guess.
  static bool has_nonzero(const float* values, int64_t count) {
    constexpr int64_t kAtOnce = 8;
    for (int64_t first = 0; first < count; first += kAtOnce) {
      float size = 0;
      for (int64_t at = first; at < std::min(first + kAtOnce, count); ++at)
        size += std::abs(values[at]);
      if (size != 0) return true;
    }
    return false;
  }

  /// What is not finite comes from the filter, and stays.
  void clear(float* pixel, const float* bias) const {
    for (int64_t filter = 0; filter < problem_.shape.filters; ++filter) {
      if ((bias == nullptr || bias[filter] == 0) && std::isfinite(pixel[filter])) pixel[filter] = 0;
    }
  }

  ConvProblem problem_;
  std::unique_ptr<ConvMethod> method_;
};

}  // namespace

bool has_zero_bias(const ConvProblem& problem, const ConvArgs& args) {
  return !problem.has_bias || std::count(args.bias, args.bias + problem.shape.filters, 0.0F) > 0;
}

std::unique_ptr<ConvMethod> exact_on_blanks(const ConvProblem& problem,
                                            std::unique_ptr<ConvMethod> method) {
  if (!method || problem.pass != ConvPass::kForward) return method;
  return std::make_unique<ExactOnBlanks>(problem, std::move(method));
}

}  // namespace hansa::kernels
