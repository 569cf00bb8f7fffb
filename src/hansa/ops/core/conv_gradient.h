// Internal. The gradient rule that the plain and the depthwise convolution share.
#pragma once

#include <string>

#include "hansa/ops/core/plain_windows.h"
#include "hansa/ops/elementwise.h"

namespace hansa::internal {

/// For the op `forward`, or for one of the two whose names add "BackpropInput" or "BackpropFilter".
GradientRule convolution_gradient(std::string forward, ConvResult computed);

}  // namespace hansa::internal
