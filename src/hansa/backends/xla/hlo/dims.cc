#include "hansa/backends/xla/hlo/dims.h"

#include <numeric>

namespace hansa::xla {

int64_t Dim::fixed() const {
  if (is_padded()) throw Unlowerable("it needs an axis of fixed size, where the size varies");
  return bound;
}

Dim operator+(Dim a, Dim b) {
  if (a.is_padded() && b.is_padded() && a.variable != b.variable)
    throw Unlowerable("it adds two sizes that vary apart");
  return {a.bound + b.bound, a.slope + b.slope, std::max(a.variable, b.variable)};
}

Dim operator-(Dim a, Dim b) { return a + b * -1; }

Dim operator*(Dim a, Dim b) {
  if (b.is_padded()) std::swap(a, b);
  return {a.bound * b.fixed(), a.slope * b.bound, a.variable};
}

Dim operator/(Dim a, int64_t b) {
  if (b == 0 || a.bound % b != 0 || a.slope % b != 0)
    throw Unlowerable("it divides a size by {}, with a remainder", b);
  return {a.bound / b, a.slope / b, a.variable};
}

Dims dims_of(const Shape& shape) {
  if (!shape.is_static()) throw Unlowerable("the shape {} depends on the data", shape);
  return {shape.dims().begin(), shape.dims().end()};
}

Shape bounds_of(const Dims& dims) {
  Axes bounds;
  for (const Dim& dim : dims) bounds.push_back(dim.bound);
  return Shape(bounds);
}

Dim product(std::span<const Dim> dims) {
  return std::accumulate(dims.begin(), dims.end(), Dim(1), std::multiplies());
}

Dims broadcast_dims(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return broadcast_dims(b, a);
  Dims dims = a;
  auto dim = dims.end() - std::ssize(b);
  for (const Dim& other : b) {
    if (*dim == 1) *dim = other;
    if (other != 1 && other != *dim)
      throw Unlowerable("the shapes {} and {} may not fit", bounds_of(a), bounds_of(b));
    ++dim;
  }
  return dims;
}

Axes axes_from(int64_t first, int64_t end) {
  Axes axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

}  // namespace hansa::xla
