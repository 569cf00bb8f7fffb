// Internal. The sizes of arrays in a compiled program, some of which are padded.
#pragma once

#include <vector>

#include "hansa/base/error.h"
#include "hansa/tensor/shape.h"

namespace hansa::xla {

/// A graph is sound, but has no form with fixed shapes. The host runs it instead.
class Unlowerable : public ValueError {
 public:
  using ValueError::ValueError;
};

/// An axis has room for `bound` items. If it is padded, only the first `bound - slope * missing`
/// count, where `missing` is the builder's `variable`: the rows that a short batch lacks, say.
struct Dim {
  Dim(int64_t size = 0) : bound(size) {}
  Dim(int64_t most, int64_t step, int which)
      : bound(most), slope(step), variable(step == 0 ? -1 : which) {}

  bool is_padded() const { return slope != 0; }
  /// Throws `Unlowerable` if it is padded.
  int64_t fixed() const;
  bool operator==(const Dim&) const = default;

  int64_t bound;
  int64_t slope = 0;
  int variable = -1;
};

/// These throw `Unlowerable` if the result is not of that form, or a division is not exact.
Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator*(Dim a, Dim b);
Dim operator/(Dim a, int64_t b);

using Dims = std::vector<Dim>;
using Axes = std::vector<int64_t>;

Dims dims_of(const Shape& shape);
Shape bounds_of(const Dims& dims);
inline bool is_empty(const Dims& dims) { return bounds_of(dims).elements() == 0; }
inline Dims with_dim(Dims dims, int64_t axis, Dim dim) {
  dims[axis] = dim;
  return dims;
}
Dim product(std::span<const Dim> dims);
/// Under NumPy's rules.
Dims broadcast_dims(const Dims& a, const Dims& b);
/// `first`, `first + 1` and so on, up to `end`.
Axes axes_from(int64_t first, int64_t end);

}  // namespace hansa::xla
