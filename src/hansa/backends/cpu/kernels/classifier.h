// A dense layer with many classes, its cross-entropy and their gradients, a chunk of classes at a
// time. The logits are never whole, unless the layer trains, and then only for a block of rows.
#pragma once

#include <cstdint>

#include "hansa/backends/cpu/kernels/gemm.h"

namespace hansa::kernels {

struct Classifier {
  /// Of the layer's product, with `x` as `a`, which is not transposed.
  GemmShape shape;
  const float* x = nullptr;
  const void* weights = nullptr;
  /// It may be null.
  const float* bias = nullptr;
  /// Each is one of the classes.
  const int64_t* labels = nullptr;
  /// Null, or the rows that count. The others have a loss of zero, and give no gradient.
  const bool* live = nullptr;
  /// The gradient of each row's loss. It is needed for any gradient below.
  const float* loss_grad = nullptr;

  float* loss = nullptr;
  // Each may be null.
  float* x_grad = nullptr;
  float* weight_grad = nullptr;
  float* bias_grad = nullptr;
};

void classify(const Classifier& classifier);

}  // namespace hansa::kernels
