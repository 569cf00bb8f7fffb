// Single-precision 2-D convolution and its gradients. Images are NHWC and filters HWIO.
// Each class is prepared for one shape, in which any size may be zero, and threads may share it.
// `scratch` holds `scratch_bytes()` bytes, aligned to 64.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "hansa/backends/cpu/kernels/activation.h"
#include "hansa/backends/cpu/kernels/window.h"

namespace hansa::kernels {

struct ConvShape {
  Window window;
  int64_t filters = 0;
  /// Whether the two given arrays are rounded to bfloat16 first. Sums stay float32.
  bool in_bfloat16 = false;
};

class ConvForward {
 public:
  ConvForward(const ConvShape& shape, bool has_bias, Activation activation);

  size_t scratch_bytes() const;
  void run(const float* input, const float* filter, const float* bias, float* output,
           void* scratch) const;

 private:
  struct Strategy;
  std::shared_ptr<const Strategy> strategy_;
};

class ConvBackwardInput {
 public:
  explicit ConvBackwardInput(const ConvShape& shape);

  size_t scratch_bytes() const;
  void run(const float* filter, const float* output_grad, float* input_grad, void* scratch) const;

 private:
  struct Strategy;
  std::shared_ptr<const Strategy> strategy_;
};

class ConvBackwardFilter {
 public:
  explicit ConvBackwardFilter(const ConvShape& shape);

  size_t scratch_bytes() const;
  void run(const float* input, const float* output_grad, float* filter_grad, void* scratch) const;

 private:
  struct Strategy;
  std::shared_ptr<const Strategy> strategy_;
};

}  // namespace hansa::kernels
