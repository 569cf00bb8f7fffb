// The primitives that join the elements along some axes, or in windows.
#include <cmath>

#include "hansa/backends/xla/hlo/syntax.h"
#include "hansa/tensor/dispatch.h"

namespace hansa::xla {

Val combine(Reduction how, const Val& a, const Val& b) {
  constexpr std::array kOps = {"add", "multiply", "maximum", "minimum", "and", "or"};
  return how == Reduction::kReplace ? b : xla::apply(kOps[static_cast<int>(how)], {a, b});
}

std::string combiner(Builder& builder, Reduction how, DType dtype) {
  return builder.region(Vals(2, {.dtype = dtype}),
                        [&](const Vals& pair) { return Vals{combine(how, pair[0], pair[1])}; });
}

Tensor neutral_tensor(Reduction how, DType dtype, const Shape& shape) {
  const bool is_lowest = how == Reduction::kMax;
  if (!is_lowest && how != Reduction::kMin)
    return Tensor::full(dtype, shape, how == Reduction::kProduct || how == Reduction::kAll ? 1 : 0);
  if (dtype == DType::kBool) return Tensor::full(dtype, shape, is_lowest ? 0 : 1);
  if (!is_integer(dtype)) return Tensor::full(dtype, shape, is_lowest ? -INFINITY : INFINITY);
  Tensor limits(dtype, shape);
  dispatch(kIntegerTypes, dtype, [&]<typename T>() {
    std::ranges::fill(limits.mutable_values<T>(),
                      is_lowest ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max());
  });
  return limits;
}

Val neutral(Builder& builder, Reduction how, DType dtype) {
  return builder.constant(neutral_tensor(how, dtype, {}));
}

Val reduce(Reduction how, const Val& x, const Axes& axes) {
  if (axes.empty()) return x;
  const Val start = neutral(*x.builder, how, x.dtype);
  const Val counted = masked(x, axes, start);
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) dims.push_back(x.dims[axis]);
  }
  return x.builder->emit("reduce", {counted, start}, {shaped(counted, dims)},
                         "dimensions = " + array_text(placed(counted, axes)),
                         combiner(*x.builder, how, x.dtype))[0];
}

Val reduce_all(Reduction how, const Val& x) { return reduce(how, x, axes_from(0, x.rank())); }

Val accumulate(Reduction how, const Val& x, int64_t axis) {
  if (is_empty(x.dims)) return x;
  Axes sizes(x.rank(), 1);
  Axes low(x.rank(), 0);
  sizes[axis] = x.dims[axis].bound;
  low[axis] = sizes[axis] - 1;
  // No element that counts has padding before it.
  return relabelled(reduce_window(how, as_stored(x), sizes, {.low = low}), x.dims);
}

Val reduce_window(Reduction how, const Val& x, const Axes& sizes, const Window& window) {
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis)
    dims.push_back(window_count(x.dims[axis], sizes[axis], window, axis));
  if (is_empty(dims)) return x.builder->full(x.dtype, dims, 0);
  return x.builder->emit(
      "reduce_window", {x, neutral(*x.builder, how, x.dtype)}, {shaped(x, dims)},
      fmt::format("window_dimensions = {}, window_strides = {}, padding = {}, "
                  "base_dilations = {}, window_dilations = {}",
                  array_text(per_axis(x, sizes, 1)), array_text(per_axis(x, window.strides, 1)),
                  padding_text(per_axis(x, window.low, 0), per_axis(x, window.high, 0)),
                  array_text(per_axis(x, window.input_dilation, 1)),
                  array_text(per_axis(x, window.window_dilation, 1))),
      combiner(*x.builder, how, x.dtype))[0];
}

}  // namespace hansa::xla
