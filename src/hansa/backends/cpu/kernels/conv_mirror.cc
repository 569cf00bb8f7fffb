#include "hansa/backends/cpu/kernels/conv_methods.h"
#include "hansa/backends/cpu/kernels/transpose.h"

namespace hansa::kernels {
namespace {

class MirroredForward final : public ConvMethod {
 public:
  MirroredForward(std::unique_ptr<ConvMethod> forward, const ConvShape& shape)
      : taps_(shape.window.height.size * shape.window.width.size),
        channels_(shape.window.channels),
        filters_(shape.filters),
        forward_(std::move(forward)) {}

  size_t scratch_bytes() const override { return filter_bytes() + forward_->scratch_bytes(); }

  void run(const ConvArgs& args, std::byte* scratch) const override {
    float* const filter = reinterpret_cast<float*>(scratch);
    const int64_t tap_size = channels_ * filters_;
    for (int64_t tap = 0; tap < taps_; ++tap) {
      transpose(args.first + tap * tap_size, channels_, filters_,
                filter + (taps_ - 1 - tap) * tap_size);
    }
    forward_->run({args.second, filter, nullptr, args.result}, scratch + filter_bytes());
  }

 private:
  size_t filter_bytes() const { return pad_scratch(taps_ * channels_ * filters_ * sizeof(float)); }

  int64_t taps_;
  int64_t channels_;
  int64_t filters_;
  std::unique_ptr<ConvMethod> forward_;
};

}  // namespace

ConvShape mirrored(const ConvShape& shape) {
  const auto mirror = [](const WindowAxis& axis) {
    return WindowAxis{.input = axis.output,
                      .output = axis.input,
                      .size = axis.size,
                      .dilation = axis.dilation,
                      .pad_before = (axis.size - 1) * axis.dilation - axis.pad_before};
  };
  const Window& window = shape.window;
  return {{window.batch, mirror(window.height), mirror(window.width), shape.filters},
          window.channels,
          shape.in_bfloat16};
}

std::unique_ptr<ConvMethod> input_gradient_by(std::unique_ptr<ConvMethod> forward,
                                              const ConvShape& shape) {
  return std::make_unique<MirroredForward>(std::move(forward), shape);
}

}  // namespace hansa::kernels
