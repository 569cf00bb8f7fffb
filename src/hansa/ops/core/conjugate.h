// Internal. Lets one formula serve real and complex numbers.
#pragma once

#include "hansa/tensor/dispatch.h"

namespace hansa::internal {

template <typename T>
T conjugate(T x) {
  if constexpr (kIsComplex<T>) return std::conj(x);
  return x;
}

}  // namespace hansa::internal
