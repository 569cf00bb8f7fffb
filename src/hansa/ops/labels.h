// Internal. The labels of a cross-entropy, which the engine's fused classifier shares.
#pragma once

#include "hansa/tensor/tensor.h"

namespace hansa::internal {

/// Widens int32 or int64 labels. Throws an `ExecutionError` for one that is not a class.
inline void read_labels(const Tensor& given, int64_t classes, int64_t* labels) {
  const bool wide = given.dtype() == DType::kInt64;
  for (size_t row = 0; row < given.size(); ++row) {
    labels[row] = wide ? given.data<int64_t>()[row] : given.data<int32_t>()[row];
    if (labels[row] < 0 || labels[row] >= classes)
      throw ExecutionError("the label {} in row {} is outside [0, {})", labels[row], row, classes);
  }
}

}  // namespace hansa::internal
