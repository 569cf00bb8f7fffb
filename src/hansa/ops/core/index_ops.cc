// Ops that count, and that turn indices into values or values into indices.
#include <bit>
#include <cmath>
#include <numeric>

#include "hansa/autodiff/backpropagation.h"
#include "hansa/base/limits.h"
#include "hansa/ops/elementwise.h"
#include "hansa/ops/rules.h"
#include "hansa/ops/strided.h"

namespace hansa::internal {
namespace {

template <typename T>
int64_t range_length(const OpCall& call) {
  const Arithmetic<T> start = call.inputs[0].value.item<T>();
  const Arithmetic<T> limit = call.inputs[1].value.item<T>();
  const Arithmetic<T> delta = call.inputs[2].value.item<T>();
  const bool rises = delta > 0 && start <= limit;
  if (!rises && !(std::signbit(delta) && delta != 0 && start >= limit)) {
    throw ValueError("steps of {} do not lead from {} to {}", delta, start, limit);
  }
  double length = 0;
  if constexpr (std::is_integral_v<T>) {
    // Differences wrap around into an unsigned type, where they are exact.
    const uint64_t forward = static_cast<uint64_t>(limit) - static_cast<uint64_t>(start);
    const uint64_t distance = rises ? forward : -forward;
    const uint64_t step = rises ? delta : -static_cast<uint64_t>(delta);
    const uint64_t steps = distance == 0 ? 0 : (distance - 1) / step + 1;
    length = static_cast<double>(steps);
  } else {
    length = std::ceil(std::abs((limit - start) / delta));
  }
  if (std::isnan(length) || length > limits::kTensorBytes) {
    throw LimitError("the range from {} to {} in steps of {} is too long", start, limit, delta);
  }
  return static_cast<int64_t>(length);
}

void infer_range(const OpCall& call) {
  if (!is_real(call.dtype(0))) throw TypeError("Range does not work on {}", call.dtype(0));
  call.outputs[0].shape = {kUnknown};
  bool known = true;
  for (size_t input = 0; input < call.inputs.size(); ++input) {
    call.shape_of_rank(input, 0);
    known = known && call.inputs[input].value.is_valid();
  }
  if (!known) return;
  call.outputs[0].shape = {
      dispatch(kRealTypes, call.dtype(0), [&]<typename T>() { return range_length<T>(call); })};
}

template <typename T>
void fill_range(const KernelContext& c) {
  const Arithmetic<T> start = *c.in<T>(0);
  const Arithmetic<T> delta = *c.in<T>(2);
  for (size_t index = 0; index < c.output().size(); ++index) {
    c.out<T>()[index] =
        static_cast<T>(kAdd(start, kMultiply(static_cast<Arithmetic<T>>(index), delta)));
  }
}

int hot_axis(const OpCall& call) {
  const int64_t axis = call.attr<int64_t>("axis");
  if (axis < -1) throw ValueError("the axis must be -1 or more, got {}", axis);
  return normalize_axis(axis, call.shape(0).rank() + 1);
}

void infer_one_hot(const OpCall& call) {
  if (!is_integer(call.dtype(0))) throw TypeError("indices are integers, not {}", call.dtype(0));
  const auto depth = scalar_integer(call, 1);
  if (depth && *depth < 0) throw ValueError("the depth must not be negative, got {}", *depth);
  call.shape_of_rank(2, 0);
  call.shape_of_rank(3, 0);
  const Shape& shape = call.shape(0);
  if (!shape.has_rank()) return;
  const int axis = hot_axis(call);
  call.outputs[0].shape =
      shape.slice(0, axis).concat({depth.value_or(kUnknown)}).concat(shape.slice(axis));
}

/// An index that is out of range turns nothing on.
Kernel prepare_one_hot(const OpCall& call) {
  const Shape& shape = call.outputs[0].shape;
  const int axis = hot_axis(call);
  const auto index_at = dispatch(kIntegerTypes, call.dtype(0), []<typename T>() {
    return +[](const KernelContext& c, size_t at) { return static_cast<uint64_t>(c.in<T>(0)[at]); };
  });
  return {[index_at, depth = static_cast<size_t>(shape[axis]),
           inner = static_cast<size_t>(shape.slice(axis + 1).elements()),
           walk = StridedWalk(shape, {broadcast_strides({}, shape)})](const KernelContext& c) {
    strided_copy(walk, c.input(3), 0, c.output());
    for (size_t at = 0; at < c.input(0).size(); ++at) {
      const uint64_t index = index_at(c, at);
      if (index >= depth) continue;
      copy_elements(c.input(2), 0, c.output(), (at / inner * depth + index) * inner + at % inner,
                    1);
    }
  }};
}

void infer_top_k(const OpCall& call) {
  const Shape& shape = call.shape(0);
  const auto k = scalar_integer(call, 1);
  if (shape.is_scalar()) throw ValueError("its input must have an axis");
  if (k && (*k < 0 || (shape[-1] != kUnknown && *k > shape[-1]))) {
    throw ValueError("cannot take the top {} of the shape {}", *k, shape);
  }
  for (TensorInfo& output : call.outputs) output.shape = shape.with_dim(-1, k.value_or(kUnknown));
}

/// NaN is above all else, which keeps the order total.
template <typename T>
bool is_above(const Tensor& values, size_t first, size_t second) {
  const Arithmetic<T> a = static_cast<const T*>(values.raw())[first];
  const Arithmetic<T> b = static_cast<const T*>(values.raw())[second];
  return a > b || (std::isnan(a) && !std::isnan(b));
}

/// Integers in the order of `is_above`.
uint32_t rank_of(float value) {
  constexpr uint32_t kSign = uint32_t{1} << 31;
  if (std::isnan(value)) return ~uint32_t{0};
  // Adding zero makes the two zeros one.
  const auto bits = std::bit_cast<uint32_t>(value + 0.0F);
  return (bits & kSign) != 0 ? ~bits : bits | kSign;
}

/// Puts the positions of the top `k` first in `order`. A float's rank and its position fit in one
/// word, so it is words that are sorted.
void order_floats(std::span<const float> row, size_t k, uint64_t* order) {
  for (size_t at = 0; at < row.size(); ++at) order[at] = uint64_t{~rank_of(row[at])} << 32 | at;
  if (k < row.size() / 16) {
    std::partial_sort(order, order + k, order + row.size());
  } else {
    std::nth_element(order, order + k, order + row.size());
    std::sort(order, order + k);
  }
  for (size_t place = 0; place < k; ++place) order[place] = static_cast<uint32_t>(order[place]);
}

/// Likewise, for the `width` elements from `first` on.
void order_any(const Tensor& values, size_t first, size_t width, size_t k,
               bool (*above)(const Tensor&, size_t, size_t), uint64_t* order) {
  std::iota(order, order + width, 0);
  std::partial_sort(order, order + k, order + width, [&](size_t a, size_t b) {
    return above(values, first + a, first + b) || (a < b && !above(values, first + b, first + a));
  });
}

/// It leaves the positions in the scratch memory.
template <typename T>
void top_of_row(const KernelContext& c, size_t row, size_t width, size_t k) {
  const std::span values(c.in<T>(0) + row * width, width);
  auto* order = static_cast<uint64_t*>(c.scratch);
  if constexpr (std::is_same_v<T, float>) {
    static_assert(limits::kTensorBytes / sizeof(T) <= uint64_t{1} << 32);
    order_floats(values, k, order);
  } else {
    order_any(c.input(0), row * width, width, k, is_above<T>, order);
  }
  for (size_t place = 0; place < k; ++place) c.out<T>()[row * k + place] = values[order[place]];
}

/// The results are always sorted, and of equal values the earlier comes first.
Kernel prepare_top_k(const OpCall& call) {
  const auto top = dispatch(kRealTypes, call.dtype(0), []<typename T>() { return &top_of_row<T>; });
  const auto store = dispatch(kSignedTypes, call.outputs[1].dtype, []<typename T>() {
    return +[](const KernelContext& c, size_t row, size_t count) {
      for (size_t place = 0; place < count; ++place)
        c.out<T>(1)[row * count + place] = static_cast<T>(static_cast<uint64_t*>(c.scratch)[place]);
    };
  });
  const auto k = static_cast<size_t>(call.outputs[0].shape[-1]);
  const size_t width = call.outputs[0].shape.elements() == 0 ? 0 : call.shape(0)[-1];
  return {.run =
              [=](const KernelContext& c) {
                for (size_t row = 0; row * k < c.output().size(); ++row) {
                  top(c, row, width, k);
                  store(c, row, k);
                }
              },
          .scratch_bytes = width * sizeof(uint64_t)};
}

std::vector<Symbol> top_k_gradient(const GradientContext& c) {
  const int last = c.inputs[0].shape().rank() - 1;
  if (last < 0) throw ValueError("its gradient needs a known rank");
  const auto picked = [&](const std::vector<Symbol>& inputs) {
    return std::vector{c.graph().apply(
        "GatherV2", {inputs[0], c.outputs[1], c.graph().constant(Tensor::scalar(last))},
        {{"batch_dims", last}})};
  };
  return gradient_as(picked, c);
}

}  // namespace

void register_index_ops(OpRegistry& ops) {
  ops.add(
      "Range(start: Tidx, limit: Tidx, delta: Tidx) -> (output: Tidx)",
      {.value_inputs = {0, 1, 2},
       .infer = infer_range,
       .prepare = [](const OpCall& call) -> Kernel {
         return {dispatch(kRealTypes, call.dtype(0), []<typename T>() { return &fill_range<T>; })};
       },
       .gradient = no_gradient});
  ops.add("OneHot(indices: TI, depth: int32, on_value: T, off_value: T) -> (output: T)",
          {.defaults = {{"axis", -1}},
           .value_inputs = {1},
           .infer = infer_one_hot,
           .prepare = prepare_one_hot,
           .gradient = no_gradient});
  ops.add("TopKV2(input: T, k: Tk) -> (values: T, indices: index_type)",
          {.defaults = {{"index_type", DType::kInt32}},
           .accepts = is_real,
           .value_inputs = {1},
           .infer = infer_top_k,
           .prepare = prepare_top_k,
           .gradient = top_k_gradient});
}

}  // namespace hansa::internal
