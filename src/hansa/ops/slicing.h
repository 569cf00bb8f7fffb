// Internal. The part of a tensor that a `StridedSlice`, or an op like it, selects.
#pragma once

#include <vector>

#include "hansa/graph/op.h"
#include "hansa/ops/strided.h"

namespace hansa::internal {

/// The elements that are taken along one axis. The count is `kUnknown` if any of this is.
struct AxisSlice {
  int64_t begin = 0;
  int64_t step = 1;
  int64_t count = kUnknown;
  /// Which entry of a strided slice's bounds speaks of this axis, if one does.
  std::optional<size_t> entry;
};

/// The attributes of a strided slice, all zero.
Attrs slice_masks();

class Slicing {
 public:
  /// One entry per axis of `whole`, each within bounds.
  Slicing(Shape whole, std::vector<AxisSlice> axes);
  /// As NumPy slices. `bounds` are the vectors `begin`, `end` and `strides`, and `masks` has the
  /// attributes of `slice_masks`. Throws a `ValueError` if they cannot fit the shape.
  Slicing(Shape whole, std::span<const TensorInfo> bounds, const Attrs& masks);

  static Slicing unknown() { return {}; }

  /// As far as it is known.
  const Shape& shape() const { return shape_; }

  /// One per axis of the whole, if its rank and the number of bounds are known.
  const std::vector<AxisSlice>& axes() const { return axes_; }

  /// These need all to be known. They give a kernel's way to copy out of the whole, or into it.
  std::function<void(const Tensor& whole, Tensor& part)> reader() const;
  std::function<void(const Tensor& part, Tensor& whole)> writer() const;

 private:
  Slicing() = default;
  /// The walk through the whole, and where it starts.
  std::pair<StridedWalk, int64_t> walk() const;

  Shape whole_;
  std::vector<AxisSlice> axes_;
  Shape shape_ = Shape::unknown_rank();
};

}  // namespace hansa::internal
