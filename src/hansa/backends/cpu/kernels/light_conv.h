// Depthwise convolutions and those of 1 x 1. They do so little for each value that memory limits
// them, so they take on the passes of the normalisations around them, a block at a time.
#pragma once

#include <memory>

#include "hansa/backends/cpu/kernels/channel_blocks.h"
#include "hansa/backends/cpu/kernels/window.h"

namespace hansa::kernels {

struct LightForward {
  Mapped input;
  const float* filter = nullptr;
  float* output = nullptr;
  /// Null, or a place for the output's means and then its variances.
  float* moments = nullptr;
  /// Applied to the output, if it has no `moments`. Its addend may be `output`.
  PixelMap finish;
};

/// A null result is not computed.
struct LightBackward {
  /// Needed for the filter's gradient and for `sums`.
  Mapped input;
  /// Needed for the input's gradient.
  const float* filter = nullptr;
  Mapped output_grad;
  float* input_grad = nullptr;
  float* filter_grad = nullptr;
  /// If set, the input's gradient goes on through the input's clamp, as in `gate_block`.
  float* sums = nullptr;
};

/// Prepared for one shape. Threads may share it, and idle ones take part, which changes no bit.
class LightConv {
 public:
  virtual ~LightConv() = default;

  virtual void forward(const LightForward& args) const = 0;
  virtual void backward(const LightBackward& args) const = 0;
};

/// The filter is height x width x channels. Without `moments` and `sums`, any size may be zero.
std::shared_ptr<const LightConv> depthwise_conv(const Window& window);

/// The filter is channels x filters. No size is zero.
std::shared_ptr<const LightConv> pointwise_conv(size_t pixels, size_t channels, size_t filters);

}  // namespace hansa::kernels
