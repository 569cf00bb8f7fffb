// Internal. The geometry of a MatMul node, which the engine's fused products share.
#pragma once

#include "hansa/backends/cpu/kernels/gemm.h"
#include "hansa/graph/op.h"

namespace hansa::internal {

/// Of the call's first two inputs. Sizes that are not known are `kUnknown`.
kernels::GemmShape resolve_matmul(const OpCall& call);

}  // namespace hansa::internal
