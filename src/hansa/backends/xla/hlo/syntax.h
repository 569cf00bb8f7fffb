// Internal. What the primitives share to write attributes and regions.
#pragma once

#include "hansa/backends/xla/hlo/primitives.h"

namespace hansa::xla {

/// Such as "array<i64: 1, 2>".
inline std::string array_text(const Axes& values) {
  return fmt::format("array<i64{}{}>", values.empty() ? "" : ": ", join(values));
}

/// The places of `axes` in the program's array for `x`.
inline Axes placed(const Val& x, Axes axes) {
  for (int64_t& axis : axes) axis += x.stacked ? 1 : 0;
  return axes;
}

/// `values`, or `usual` if there are none, for each axis of the program's array for `x`. The
/// clients' axis gets `usual`.
inline Axes per_axis(const Val& x, Axes values, int64_t usual) {
  if (values.empty()) values.assign(x.dims.size(), usual);
  if (x.stacked) values.insert(values.begin(), usual);
  return values;
}

/// A result's type, for `Builder::emit`.
inline Val shaped(Val like, Dims dims) {
  like.dims = std::move(dims);
  return like;
}

std::string padding_text(const Axes& low, const Axes& high);
/// The places of a window of `size` along `axis`.
Dim window_count(Dim input, int64_t size, const Window& window, int axis);

/// With its padding taken for items.
inline Val as_stored(const Val& x) { return relabelled(x, dims_of(bounds_of(x.dims))); }

/// Puts each index vector's own place along the first `count` axes before it.
Val with_own_places(const Val& indices, int64_t count);

/// The region that joins two scalars.
std::string combiner(Builder& builder, Reduction how, DType dtype);

}  // namespace hansa::xla
