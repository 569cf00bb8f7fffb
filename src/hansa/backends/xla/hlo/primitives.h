// Internal. What ops are lowered to. Each function is written as if for one client and no padding:
// it deals with stacked operands and padded axes itself, or throws `Unlowerable`.
#pragma once

#include <array>

#include "hansa/backends/xla/hlo/builder.h"

namespace hansa::xla {

// Elementwise. Operands broadcast under NumPy's rules, and a number takes the other side's dtype.

/// `op` is one of StableHLO's, such as "tanh", or has a dialect, as "chlo.erf" does. The result has
/// the last operand's dtype unless one is given.
Val apply(std::string_view op, const Vals& operands, DType result = DType::kInvalid,
          std::string_view attrs = {});
bool is_unsigned(DType dtype);
/// `direction` is "EQ", "NE", "LT", "LE", "GT" or "GE".
Val compare(std::string_view direction, const Val& a, const Val& b);
Val select(const Val& condition, const Val& a, const Val& b);
/// As StableHLO's `convert`.
Val convert(const Val& x, DType dtype);
/// A narrower dtype adds a last axis, and a wider one takes it away.
Val bitcast(const Val& x, DType dtype);
/// A scalar of the dtype of `like`.
Val scalar_like(const Val& like, double value);

#define HANSA_BINARY(name, formula)                                              \
  inline Val name(const Val& a, const Val& b) { return formula; }                \
  inline Val name(const Val& a, double b) { return name(a, scalar_like(a, b)); } \
  inline Val name(double a, const Val& b) { return name(scalar_like(b, a), b); }
HANSA_BINARY(operator+, apply("add", {a, b}))
HANSA_BINARY(operator-, apply("subtract", {a, b}))
HANSA_BINARY(operator*, apply("multiply", {a, b}))
HANSA_BINARY(operator/, apply("divide", {a, b}))
HANSA_BINARY(operator%, apply("remainder", {a, b}))
HANSA_BINARY(operator&, apply("and", {a, b}))
HANSA_BINARY(operator|, apply("or", {a, b}))
HANSA_BINARY(operator^, apply("xor", {a, b}))
HANSA_BINARY(operator<<, apply("shift_left", {a, b}))
HANSA_BINARY(operator>>, apply("shift_right_logical", {a, b}))
HANSA_BINARY(operator<, compare("LT", a, b))
HANSA_BINARY(operator<=, compare("LE", a, b))
HANSA_BINARY(operator>, compare("GT", a, b))
HANSA_BINARY(operator>=, compare("GE", a, b))
HANSA_BINARY(equal, compare("EQ", a, b))
HANSA_BINARY(not_equal, compare("NE", a, b))
HANSA_BINARY(maximum, apply("maximum", {a, b}))
HANSA_BINARY(minimum, apply("minimum", {a, b}))
#undef HANSA_BINARY
inline Val operator-(const Val& x) { return apply("negate", {x}); }
/// For booleans and integers.
inline Val operator~(const Val& x) { return apply("not", {x}); }

// Layout.

/// Axis `i` of `x` becomes axis `axes[i]`, which ascend.
Val broadcast(const Val& x, const Dims& dims, const Axes& axes);
Val broadcast_to(const Val& x, const Dims& dims);
Val reshape(const Val& x, const Dims& dims);
Val transpose(const Val& x, const Axes& order);
Val reverse(const Val& x, const Axes& axes);
/// `sizes` are those of the result. Strides are positive, and 1 if there are none.
Val slice(const Val& x, const Dims& starts, const Dims& sizes, const Axes& strides = {});
Val slice_axis(const Val& x, int64_t axis, Dim start, Dim size);
/// One element of a vector, as a scalar.
inline Val item(const Val& vector, int64_t index) {
  return reshape(slice_axis(vector, 0, index, 1), {});
}
Val concatenate(const Vals& parts, int64_t axis);
/// `value` is a scalar. A negative amount cuts. `interior` may be empty.
Val pad(const Val& x, const Val& value, const Dims& low, const Dims& high,
        const Axes& interior = {});

// Indexing. Indices may have any integer dtype.

enum class Reduction { kSum, kProduct, kMax, kMin, kAll, kAny, kReplace };

/// As int32, or as int64 if that cannot hold them.
Val as_signed(const Val& indices);
/// `size` items along `axis`, from the scalar `start`, which is clamped so that they fit.
Val dynamic_slice(const Val& x, int64_t axis, const Val& start, Dim size);
Val dynamic_update(const Val& x, const Val& update, int64_t axis, const Val& start);
/// As `GatherV2`, but an index out of range is clamped.
Val take(const Val& x, const Val& indices, int64_t axis = 0, int64_t batch_dims = 0);
/// As `GatherNd`, likewise. The first `batch_dims` axes of both operands pair up.
Val gather(const Val& x, const Val& indices, int64_t batch_dims = 0);
/// As `TensorScatterAdd` and its kin, but an index out of range is skipped. Of several updates that
/// replace one place, the last wins.
Val scatter(Reduction how, const Val& x, const Val& indices, const Val& updates,
            int64_t batch_dims = 0);
/// A stable sort of all the operands, which have the same dims, by the first. NaN is the largest.
Vals sort(const Vals& operands, int64_t axis, bool descending = false);

// Reductions and products.

/// The scalar that changes nothing: zero for a sum, and minus infinity for a maximum of floats.
Val neutral(Builder& builder, Reduction how, DType dtype);
Tensor neutral_tensor(Reduction how, DType dtype, const Shape& shape);
Val combine(Reduction how, const Val& a, const Val& b);
Val reduce(Reduction how, const Val& x, const Axes& axes);
Val reduce_all(Reduction how, const Val& x);
/// Each element with all before it along `axis`.
Val accumulate(Reduction how, const Val& x, int64_t axis);

struct DotAxes {
  Axes contract_a, contract_b;
  Axes batch_a, batch_b;
};
/// The result has the batch axes, then the other axes of `a`, and then those of `b`. No precision
/// is given up.
Val dot(const Val& a, const Val& b, const DotAxes& axes);

/// An entry for each axis that the window slides along. Empty ones mean 1, or 0 for the padding.
struct Window {
  Axes strides;
  Axes low, high;
  Axes input_dilation, window_dilation;
};
/// As StableHLO's `convolution`, for images `[batch, spatial..., channels]` and a filter
/// `[spatial..., channels / feature_groups, outputs]`. The gradients are this with transposes
/// around it, so the channels may be padded, as the batch may.
Val convolve(const Val& images, const Val& filter, const Window& window, int64_t feature_groups = 1,
             int64_t batch_groups = 1);
/// `sizes` and `window` have an entry for every axis of `x`.
Val reduce_window(Reduction how, const Val& x, const Axes& sizes, const Window& window);

// For the primitives and the tracer, and not for the lowering of an op.

/// `x` with the scalar `fill` in the padding of `axes`.
Val masked(const Val& x, const Axes& axes, const Val& fill);
/// The same array under dims with the same bounds.
Val relabelled(Val x, Dims dims);
/// A copy for each client, unless `x` is stacked already.
Val stacked(const Val& x);
/// The clients' axis of `x` as an ordinary first one, and back.
Val unstacked(const Val& x);
Val restacked(Val x);
/// Joins the clients' values, element by element.
Val over_clients(Reduction how, const Val& x);

}  // namespace hansa::xla
