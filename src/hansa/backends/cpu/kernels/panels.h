// A matrix that is copied once, for many products with a few rows each.
#pragma once

#include <cstddef>

namespace hansa::kernels {

/// It lies in strips as wide as a tile, so that a product reads it in memory order.
class Panels {
 public:
  /// `memory` holds as many floats as `matrix`. If `transposed`, `matrix` is columns x rows.
  Panels(const float* matrix, size_t rows, size_t columns, bool transposed, float* memory);

  /// out = a * matrix + addend, where `a` has `count` rows, and `addend` may be `out` or null.
  void multiply(const float* a, size_t count, const float* addend, float* out);

 private:
  const float* data_;
  size_t rows_;
  size_t columns_;
  bool backwards_ = false;
};

}  // namespace hansa::kernels
