// Internal. The geometry of an attention, which the engine's passes share.
#pragma once

#include "hansa/backends/cpu/kernels/attention_mask.h"
#include "hansa/graph/op.h"

namespace hansa::internal {

/// The inputs of HansaAttention, and then the further one of its gradient. Within a plan, either
/// may end with one more: the flags of the queries that count.
enum AttentionInput : size_t { kQueries, kKeys, kValues, kMask, kSeed, kAttentionGrad };

/// The shapes must be static.
kernels::AttentionShape resolve_attention(const Attrs& attrs, std::span<const TensorInfo> inputs);

}  // namespace hansa::internal
