// Internal. The dtype in which a lowering computes.
#pragma once

#include "hansa/backends/xla/hlo/primitives.h"

namespace hansa::xla {

/// The native kernels compute with 16-bit floats in float32, and round only their results.
inline Val widened(const Val& x) {
  return is_floating(x.dtype) && size_of(x.dtype) == 2 ? convert(x, DType::kFloat32) : x;
}

}  // namespace hansa::xla
