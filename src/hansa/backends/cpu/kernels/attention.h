// Attention and its gradient, a few queries at a time, so that no matrix of scores is stored.
// Tensors are [batch, position, head, width].
#pragma once

#include <cstdint>

#include "hansa/backends/cpu/kernels/attention_mask.h"

namespace hansa::kernels {

struct Attention {
  AttentionShape shape;
  float scale = 1;
  /// Of dropout. A share is dropped if its draw is below it. The draws are Philox's uniform floats
  /// for [batch, heads, queries, keys], from `key` and this high half of the counter.
  float rate = 0;
  uint64_t key = 0;
  uint64_t counter = 0;

  const float* queries = nullptr;
  const float* keys = nullptr;
  const float* values = nullptr;
  const void* mask = nullptr;
  /// Null, or [batch, queries]. A query that it does not flag sees no key, and so gives zeros.
  const bool* live = nullptr;
};

struct AttentionGradients {
  float* queries = nullptr;
  float* keys = nullptr;
  float* values = nullptr;
};

void attend(const Attention& attention, float* out);
void attend_backward(const Attention& attention, const float* out_grad,
                     const AttentionGradients& grads);

}  // namespace hansa::kernels
