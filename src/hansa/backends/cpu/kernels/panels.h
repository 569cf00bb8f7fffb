// The product of a recurrent step: a matrix that is copied once, and then multiplies a few rows at
// each step.
#pragma once

#include <cstddef>

#include "hansa/backends/cpu/kernels/workspace.h"

namespace hansa::kernels {

/// It lies in strips as wide as a tile, so that a product reads it in memory order.
class Panels {
 public:
  /// `matrix` is depth x columns, or its transpose. Each product has `rows` rows. No size is zero.
  Panels(const float* matrix, size_t depth, size_t columns, bool transposed, size_t rows);

  /// Multiplies `a`, which is rows x depth, by the matrix.
  void multiply(const float* a);
  /// A row of the last product. Before the first, it is zero.
  const float* product(size_t row) const { return product_.data() + row * stride_; }

  /// Internal. The factors of a tile lie as [group of terms][row][term of the group].
  static constexpr size_t kGroup = 4;
  /// Internal. The rows and columns of the largest tile, and the lanes of a vector.
  struct Tiling {
    size_t rows;
    size_t width;
    size_t lanes;
  };

 private:
  void pack(const float* matrix, bool transposed);

  size_t rows_;
  size_t depth_;
  size_t columns_;
  Tiling tiling_;
  /// The depth and the columns, filled up with zeros.
  size_t terms_;
  size_t stride_;
  Workspace strips_;
  Workspace factors_;
  Workspace product_;
  bool backwards_ = false;
};

}  // namespace hansa::kernels
