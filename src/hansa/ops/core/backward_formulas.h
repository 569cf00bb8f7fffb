// Internal. The gradient rules of the fused backward ops. Each writes its op in plainer ones, and
// differentiates those. What the forward op handed over is computed again, since it varies too.
#pragma once

#include <vector>

#include "hansa/graph/builder.h"

namespace hansa::internal {

/// Of FusedBatchNormGrad, in each version.
std::vector<Symbol> batch_norm_grad_gradient(const GradientContext& context);
/// Of BlockLSTMGradV2.
std::vector<Symbol> lstm_grad_gradient(const GradientContext& context);

}  // namespace hansa::internal
