// Each step here commutes with a rotation of the rows' space, under which a normal matrix keeps its
// distribution. So the result does too, and only the uniform distribution does that.
#include "hansa/learning/orthogonal.h"

#include <numbers>

#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::learning::internal {
namespace {

constexpr int64_t kMostBlockRows = 128;

/// Box and Muller's transform, but for its scale. Unlike `random_normal` and the op `Sin`, all of
/// it runs on vectors.
Symbol normal(const GraphBuilder& graph, const Shape& shape) {
  const Symbol sizes = shape_constant(graph, shape);
  const Symbol radius = sqrt(-log(1 - random_uniform(sizes)));
  const Symbol angle = (random_uniform(sizes) - 0.5) * std::numbers::pi, squared = square(angle);
  // Taylor's series of sin(angle) / angle, to float32's precision.
  Symbol series = scalar_like(angle, 1);
  for (int power = 11; power > 1; power -= 2)
    series = 1 - squared * (1.0 / (power * (power - 1))) * series;
  return radius * angle * series;
}

/// The polar factor, by the Newton-Schulz iteration on the small matrix that leads from `x` to it.
/// Each step multiplies a small singular value by 1.5, and none exceeds 1.
Symbol orthonormal_block(const Symbol& x) {
  const int64_t rows = x.shape()[0];
  const Symbol gram = matmul(x, x, false, true);
  const Symbol count = x.graph().constant(Tensor::scalar(static_cast<int32_t>(rows)));
  Symbol factor = one_hot(iota(count), rows) * rsqrt(reduce_max(reduce_sum(abs(gram), {1})));
  // Only a few rows may happen to be nearly dependent.
  for (int step = 0; step < (rows < 16 ? 24 : 12); ++step)
    factor = 1.5 * factor - 0.5 * matmul(matmul(matmul(factor, gram), factor, false, true), factor);
  return matmul(factor, x);
}

Symbol orthonormal(const Symbol& x);

/// Gram and Schmidt's method on halves, which are large products. One pass is precise, since the
/// singular values of so wide a normal matrix lie within a factor of four.
Symbol extended(const Symbol& basis, const Symbol& rest) {
  return concat({basis, orthonormal(rest - matmul(matmul(rest, basis, false, true), basis))});
}

Symbol orthonormal(const Symbol& x) {
  const int64_t rows = x.shape()[0], half = rows / 2;
  if (rows <= kMostBlockRows) return orthonormal_block(x);
  const Symbol basis = orthonormal(slice(x, {0, 0}, {half, -1}));
  return extended(basis, slice(x, {half, 0}, {-1, -1}));
}

}  // namespace

Symbol orthogonal(const GraphBuilder& graph, const Shape& shape) {
  const int64_t rows = shape[0], half = rows / 2;
  if (rows <= kMostBlockRows) return orthonormal_block(normal(graph, shape));
  // Rows are drawn only when their turn comes, which halves the memory.
  const Symbol basis = orthogonal(graph, shape.with_dim(0, half));
  return extended(basis, normal(graph, shape.with_dim(0, rows - half)));
}

}  // namespace hansa::learning::internal
