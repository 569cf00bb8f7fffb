#pragma once

namespace hansa::kernels {

/// What a product or a convolution applies to its result before storing it. NaN stays NaN.
enum class Activation { kNone, kRelu };

}  // namespace hansa::kernels
