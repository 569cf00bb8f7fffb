#pragma once

#include <cstddef>

namespace hansa::kernels {

struct AdamStep {
  /// With the correction of the bias in it.
  float rate = 0;
  float beta_1 = 0;
  float beta_2 = 0;
  float epsilon = 0;
};

/// One step of Adam in one pass over the weights and their two moments.
void adam_step(const AdamStep& step, const float* grad, float* weights, float* mean,
               float* variance, size_t count);

}  // namespace hansa::kernels
