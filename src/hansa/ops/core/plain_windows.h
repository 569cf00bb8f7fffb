// Internal. Convolution and pooling as plain loops, for the cases that have no fast kernel.
#pragma once

#include "hansa/backends/cpu/kernels/conv.h"
#include "hansa/graph/kernel.h"

namespace hansa::internal {

enum class ConvResult { kOutput, kInputGrad, kFilterGrad };

/// The inputs are those of Conv2D, Conv2DBackpropInput or Conv2DBackpropFilter, of a float dtype.
/// `groups` divides the channels and the filters, and each filter sees only its own group.
Kernel plain_convolution(const kernels::ConvShape& shape, int64_t groups, ConvResult result);

/// The inputs are those of MaxPool or of MaxPoolGrad, of a real dtype. No window may be empty.
Kernel plain_max_pool(const kernels::Window& window);
/// Likewise for MaxPoolGradGrad, which reads its last input where each window has its maximum.
Kernel plain_max_pool_pick(const kernels::Window& window);

/// The inputs are those of AvgPool or of AvgPoolGrad, of a float dtype.
Kernel plain_average_pool(const kernels::Window& window);

}  // namespace hansa::internal
