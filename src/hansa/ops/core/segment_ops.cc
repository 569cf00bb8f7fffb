// Ops that reduce the rows which share a segment id.
#include <limits>

#include "hansa/ops/math.h"
#include "hansa/ops/rows.h"
#include "hansa/ops/rules.h"

namespace hansa::internal {
namespace {

using Grads = std::vector<Symbol>;

bool is_extreme(Combine combine) {
  return combine == Combine::kMinimum || combine == Combine::kMaximum;
}

/// What an unsorted segment with no rows holds. The extremes are finite, as in TensorFlow.
Tensor empty_segment(Combine combine, DType dtype) {
  if (!is_extreme(combine)) return Tensor::full(dtype, {}, combine == Combine::kMultiply ? 1 : 0);
  return dispatch(kRealTypes, dtype, [&]<typename T>() {
    const bool lowest = combine == Combine::kMaximum;
    if constexpr (kIsHalf<T>) {
      T value(lowest ? -std::numeric_limits<float>::infinity()
                     : std::numeric_limits<float>::infinity());
      --value.bits;
      return Tensor::scalar(value);
    } else {
      using Limits = std::numeric_limits<T>;
      return Tensor::scalar<T>(lowest ? Limits::lowest() : Limits::max());
    }
  });
}

void infer_unsorted(const OpCall& call) {
  check_indices(call, 1);
  check_indices(call, 2);
  const auto segments = scalar_integer(call, 2);
  if (segments && *segments < 0) {
    throw ValueError("num_segments cannot be negative, got {}", *segments);
  }
  call.outputs[0].shape =
      Shape{segments.value_or(kUnknown)}.concat(shape_after(call.shape(1), call.shape(0)));
}

/// Rows with a negative id are dropped.
Kernel prepare_unsorted(const OpCall& call, Combine combine) {
  return {[loop = RowLoop(combine, call.dtype(0)), start = empty_segment(combine, call.dtype(0)),
           view = AxisView(call.outputs[0].shape, 0), combine](const KernelContext& c) {
    if (combine == Combine::kAdd) fill_zeros(c.output());
    if (combine != Combine::kAdd) fill_with(c.output(), start);
    const Indices ids(c.input(1));
    for (int64_t row = 0; row < ids.size(); ++row) {
      if (ids[row] < 0) continue;
      loop(c.input(0), row * view.inner, c.output(), ids.below(view.length, row) * view.inner,
           view.inner);
    }
  }};
}

void infer_sorted(const OpCall& call) {
  check_indices(call, 1);
  const Shape row = shape_after(call.shape_of_rank(1, 1), call.shape(0));
  int64_t segments = kUnknown;
  if (call.inputs[1].value.is_valid()) {
    const Indices ids(call.inputs[1].value);
    int64_t last = 0;
    for (int64_t at = 0; at < ids.size(); last = ids[at++]) {
      if (ids[at] < last) {
        throw ValueError("segment ids must be sorted and not negative, got {} at position {}",
                         ids[at], at);
      }
    }
    segments = ids.size() == 0 ? 0 : add_sizes(last, 1);
  }
  call.outputs[0].shape = Shape{segments}.concat(row);
}

void divide(Tensor& tensor, int64_t offset, int64_t count, int64_t divisor) {
  dispatch(kNumericTypes, tensor.dtype(), [&]<typename T>() {
    for (T& value : tensor.mutable_values<T>().subspan(offset, count)) {
      if constexpr (std::is_integral_v<T>) {
        value = static_cast<T>(value / divisor);
      } else {
        value = static_cast<T>(value / static_cast<Arithmetic<T>>(divisor));
      }
    }
  });
}

/// A segment with no rows holds zero, or one in a product.
Kernel prepare_sorted(const OpCall& call, Combine combine, bool mean) {
  return {[loop = RowLoop(combine, call.dtype(0)), mean, view = AxisView(call.outputs[0].shape, 0),
           start = Tensor::full(call.dtype(0), {}, combine == Combine::kMultiply ? 1 : 0)](
              const KernelContext& c) {
    fill_with(c.output(), start);
    const Indices ids(c.input(1));
    for (int64_t first = 0, row = 0; first < ids.size(); first = row) {
      const int64_t target = ids.below(view.length, first) * view.inner;
      copy_elements(c.input(0), first * view.inner, c.output(), target, view.inner);
      while (++row < ids.size() && ids[row] == ids[first])
        loop(c.input(0), row * view.inner, c.output(), target, view.inner);
      if (mean) divide(c.output(), target, view.inner, row - first);
    }
  }};
}

/// Gives each row of the data its segment's row of `per_segment`, or zeros if it was dropped.
Symbol spread(const GradientContext& c, const Symbol& per_segment) {
  const Symbol& ids = c.inputs[1];
  if (!per_segment.shape().has_rank()) throw ValueError("its gradient needs a known rank");
  Symbol kept = ids >= 0;
  for (int axis = 1; axis < per_segment.shape().rank(); ++axis) kept = expand_dims(kept, -1);
  return where(kept, c.graph().apply("Gather", {per_segment, maximum(ids, 0)}),
               scalar_like(per_segment, 0));
}

Symbol per_segment(const GradientContext& c, std::string_view op, const Symbol& rows) {
  return c.graph().apply(op, {rows, c.inputs[1], size_of_axis(c.outputs[0], 0)});
}

/// The rows of a segment that have a weight share its gradient.
Grads shared_gradient(const GradientContext& c, const Symbol& weights) {
  const Symbol totals = per_segment(c, "UnsortedSegmentSum", weights);
  return {weights * spread(c, divide_no_nan(c.grad(), totals))};
}

Grads sum_gradient(const GradientContext& c) { return {spread(c, c.grad())}; }

Grads mean_gradient(const GradientContext& c) { return shared_gradient(c, ones_like(c.inputs[0])); }

Grads extreme_gradient(const GradientContext& c) {
  return shared_gradient(c, cast(equal(c.inputs[0], spread(c, c.outputs[0])), c.grad().dtype()));
}

/// The product of the other rows is zero if one of them is, and else comes from a division.
Grads product_gradient(const GradientContext& c) {
  const Symbol is_zero = cast(equal(c.inputs[0], 0), c.grad().dtype());
  const Symbol factors = c.inputs[0] + is_zero;
  const Symbol zeros = spread(c, per_segment(c, "UnsortedSegmentSum", is_zero));
  const Symbol product = spread(c, c.grad() * per_segment(c, "UnsortedSegmentProd", factors));
  return {where(equal(zeros, is_zero), product / factors, scalar_like(product, 0))};
}

OpDef sorted_op(Combine combine, GradientRule gradient, bool mean = false) {
  return {.accepts = is_extreme(combine) ? is_real : is_numeric,
          .value_inputs = {1},
          .infer = infer_sorted,
          .prepare = [=](const OpCall& call) { return prepare_sorted(call, combine, mean); },
          .gradient = std::move(gradient)};
}

}  // namespace

void register_segment_ops(OpRegistry& ops) {
  const auto add = [&](std::string_view name, Combine combine, const GradientRule& gradient) {
    ops.add(fmt::format("Segment{}(data: T, segment_ids: Tindices) -> (output: T)", name),
            sorted_op(combine, gradient));
    ops.add(fmt::format("UnsortedSegment{}(data: T, segment_ids: Tindices, num_segments: "
                        "Tnumsegments) -> (output: T)",
                        name),
            {.accepts = is_extreme(combine) ? is_real : is_numeric,
             .value_inputs = {2},
             .infer = infer_unsorted,
             .prepare = [=](const OpCall& call) { return prepare_unsorted(call, combine); },
             .gradient = gradient});
  };
  add("Sum", Combine::kAdd, sum_gradient);
  add("Prod", Combine::kMultiply, product_gradient);
  add("Max", Combine::kMaximum, extreme_gradient);
  add("Min", Combine::kMinimum, extreme_gradient);
  ops.add("SegmentMean(data: T, segment_ids: Tindices) -> (output: T)",
          sorted_op(Combine::kAdd, mean_gradient, true));
}

}  // namespace hansa::internal
