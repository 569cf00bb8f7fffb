#include "hansa/backends/cpu/kernels/pooled_conv.h"

#include <algorithm>

namespace hansa::kernels {
namespace {

// With more channels the other methods fill their lanes, and save products besides.
constexpr int64_t kFewChannels = 10;

/// Scratch holds the convolution's result or its gradient, at the full size.
class Unpooled final : public ConvMethod {
 public:
  explicit Unpooled(const ConvProblem& problem)
      : problem_(problem), method_(best_method(problem)) {}

  size_t scratch_bytes() const override { return image_bytes() + method_->scratch_bytes(); }

  void run(const ConvArgs& args, std::byte* scratch) const override {
    float* const images = reinterpret_cast<float*>(scratch);
    if (problem_.pass == ConvPass::kForward) {
      method_->run({args.first, args.second, args.bias, images}, scratch + image_bytes());
      return pool_and_choose(sizes(), images, args.result, args.choices);
    }
    spread_by_choices(sizes(), args.second, args.given_choices, images);
    method_->run({args.first, images, nullptr, args.result}, scratch + image_bytes());
  }

 private:
  ImageSizes sizes() const {
    const Window& window = problem_.shape.window;
    return {window.batch, window.height.output, window.width.output, problem_.shape.filters};
  }

  size_t image_bytes() const {
    const auto [batch, height, width, filters] = sizes();
    return pad_scratch(batch * height * width * filters * sizeof(float));
  }

  ConvProblem problem_;
  std::unique_ptr<ConvMethod> method_;
};

/// Whether images fill the lanes about as well as filters do.
bool prefers_across(const ConvShape& shape) {
  const auto lanes = static_cast<int64_t>(images_across());
  const auto fill = [lanes](int64_t count) {
    const int64_t padded = (count + lanes - 1) / lanes * lanes;
    return static_cast<double>(count) / static_cast<double>(padded);
  };
  const int64_t batch = shape.window.batch;
  return std::min(batch, shape.filters) > 0 && shape.window.channels <= kFewChannels &&
         fill(batch) >= 0.9 * fill(shape.filters);
}

}  // namespace

std::unique_ptr<ConvMethod> pooled_convolution(const ConvProblem& problem) {
  std::unique_ptr<ConvMethod> method;
  if (prefers_across(problem.shape)) method = pooled_across_images(problem);
  return method ? std::move(method) : std::make_unique<Unpooled>(problem);
}

std::unique_ptr<ConvMethod> pooled_gradient(const ConvProblem& problem) {
  const auto& [batch, height, width, channels] = problem.shape.window;
  // A row of a window should fill half a vector, and be too short for Winograd's method to pay.
  if (channels > kFewChannels || width.size * channels < 5 || height.size < 3) return nullptr;
  return following_choices(problem, std::make_unique<Unpooled>(problem));
}

}  // namespace hansa::kernels
