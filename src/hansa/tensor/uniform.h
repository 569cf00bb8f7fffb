// Internal.
#pragma once

#include <cstring>

#include "hansa/tensor/tensor.h"

namespace hansa::internal {

/// Whether there are numbers or booleans, and all have the same bits.
inline bool is_uniform(const Tensor& tensor) {
  if (tensor.size() == 0 || !is_plain(tensor.dtype())) return false;
  const size_t width = size_of(tensor.dtype());
  const char* bytes = static_cast<const char*>(tensor.raw());
  return std::memcmp(bytes, bytes + width, tensor.bytes() - width) == 0;
}

}  // namespace hansa::internal
