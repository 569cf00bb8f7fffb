// The geometry that convolution and pooling share.
#pragma once

#include <cstdint>

namespace hansa::kernels {

/// How a window slides along one axis. Tap `t` of output `o` reads the input at
/// `o * stride - pad_before + t * dilation`; a position outside the input is padding.
struct WindowAxis {
  int64_t input = 0;
  int64_t output = 0;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
};

/// A window over NHWC images.
struct Window {
  int64_t batch = 0;
  WindowAxis height;
  WindowAxis width;
  int64_t channels = 0;
};

}  // namespace hansa::kernels
