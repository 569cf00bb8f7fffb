#include "hansa/backends/cpu/kernels/conv_images.h"

#include <vector>

#include "hansa/base/threads.h"

namespace hansa::kernels {
namespace {

class ImageForward final : public ConvMethod {
 public:
  ImageForward(const ConvProblem& problem, ImageLoop loop, size_t step)
      : problem_(problem), loop_(loop), step_(step) {}

  size_t scratch_bytes() const override { return 0; }

  void run(const ConvArgs& args, std::byte*) const override {
    const auto& [batch, height, width, channels] = problem_.shape.window;
    const size_t products =
        height.output * width.output * height.size * width.size * channels * problem_.shape.filters;
    share(batch, fewest_shared(products), step_, [&](size_t first, size_t count) {
      loop_(problem_, args, {first, count});
    });
  }

 private:
  ConvProblem problem_;
  ImageLoop loop_;
  size_t step_;
};

}  // namespace

std::unique_ptr<ConvMethod> forward_by_images(const ConvProblem& problem, ImageLoop loop,
                                              size_t step) {
  return std::make_unique<ImageForward>(problem, loop, step);
}

float* zeroed_thread_buffer(size_t floats) {
  struct alignas(64) Line {
    float values[16];
  };
  thread_local std::vector<Line> buffer;
  buffer.assign(floats / 16 + 1, Line{});
  return buffer.data()->values;
}

}  // namespace hansa::kernels
