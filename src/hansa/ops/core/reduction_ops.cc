// Ops that reduce over axes.
#include <limits>

#include "hansa/backends/cpu/kernels/reduce.h"
#include "hansa/ops/elementwise.h"
#include "hansa/ops/math.h"
#include "hansa/ops/strided.h"

namespace hansa::internal {
namespace {

std::vector<bool> reduced_axes(const Shape& shape, const std::vector<int64_t>& axes) {
  std::vector<bool> reduced(shape.rank());
  for (const int64_t entry : axes) {
    const int axis = normalize_axis(entry, shape.rank());
    if (reduced[axis]) throw ValueError("the axes [{}] name one axis twice", join(axes, ","));
    reduced[axis] = true;
  }
  return reduced;
}

Shape reduced_shape(const Shape& shape, const std::vector<int64_t>& axes, bool keep_dims) {
  const std::vector<bool> reduced = reduced_axes(shape, axes);
  std::vector<int64_t> dims;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!reduced[axis] || keep_dims) dims.push_back(reduced[axis] ? 1 : shape[axis]);
  }
  return Shape(dims);
}

void infer_reduction(const OpCall& call) {
  const Shape& shape = call.shape(0);
  const bool keep_dims = call.attr<bool>("keep_dims");
  if (call.shape(1).rank() > 1)
    throw ValueError("the axes must be a scalar or a vector, got {}", call.shape(1));
  if (!shape.has_rank()) return;
  if (const auto axes = call.integers(1)) {
    call.outputs[0].shape = reduced_shape(shape, *axes, keep_dims);
  } else if (keep_dims) {
    call.outputs[0].shape = Shape::unknown_dims(shape.rank());
  }
}

struct Sum {
  static constexpr auto kCombine = kAdd;
  template <typename T>
  static T start() {
    return T(0);
  }
};
struct Mean : Sum {};
struct Product {
  static constexpr auto kCombine = kMultiply;
  template <typename T>
  static T start() {
    return T(1);
  }
};
struct Largest {
  static constexpr auto kCombine = kMaximum;
  static constexpr auto kOfFloats = kernels::largest;
  template <typename T>
  static T start() {
    using Limits = std::numeric_limits<T>;
    return Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::lowest();
  }
};
struct Smallest {
  static constexpr auto kCombine = kMinimum;
  static constexpr auto kOfFloats = kernels::smallest;
  template <typename T>
  static T start() {
    using Limits = std::numeric_limits<T>;
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  }
};

/// The walk goes over the input, and its operand is the position in the output.
template <typename T, typename Rule>
void reduce(const StridedWalk& walk, const KernelContext& c) {
  // An integer mean must not wrap around before it is divided.
  constexpr bool kWide = std::is_same_v<Rule, Mean> && std::is_integral_v<T>;
  using Total =
      std::conditional_t<kWide, std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>,
                         Arithmetic<T>>;
  constexpr bool kVectorized = std::is_same_v<T, float> && std::is_base_of_v<Sum, Rule>;
  const size_t count = c.output().size();
  const size_t length = walk.run_length();
  const int64_t step = walk.run_stride(0);
  auto* totals = static_cast<Total*>(c.scratch);
  std::fill_n(totals, count, Rule::template start<Total>());
  walk.for_each_run([&](size_t position, const StridedWalk::Offsets& offsets) {
    const T* run = c.in<T>(0) + position;
    Total* total = totals + offsets[0];
    if constexpr (kVectorized) {
      static const auto add =
          kernels::binary_loop(kernels::BinaryOp::kAdd, kernels::Operands::kArrays);
      if (step == 0) *total += kernels::sum(run, length);
      if (step != 0) add(total, run, total, length);
    } else {
      if constexpr (std::is_same_v<T, float> && requires { Rule::kOfFloats; }) {
        if (step == 0) {
          *total = Rule::kOfFloats(run, length, *total);
          return;
        }
      }
      for (size_t i = 0; i < length; ++i)
        total[i * step] = Rule::kCombine(total[i * step], static_cast<Total>(run[i]));
    }
  });
  for (size_t index = 0; index < count; ++index) {
    if constexpr (std::is_same_v<Rule, Mean>) {
      const size_t terms = c.input(0).size() / count;
      if (!kWide || terms > 0) totals[index] /= static_cast<Total>(terms);
    }
    c.out<T>()[index] = static_cast<T>(totals[index]);
  }
}

Kernel reduction_kernel(const OpCall& call, void (*run)(const StridedWalk&, const KernelContext&)) {
  const Shape& shape = call.shape(0);
  const Shape kept = reduced_shape(shape, *call.integers(1), true);
  check_tensor_size(call.dtype(0), kept);
  return {.run = [run, walk = StridedWalk(shape, {broadcast_strides(kept, shape)})](
                     const KernelContext& c) { run(walk, c); },
          .scratch_bytes = kept.elements() * std::max(size_of(call.dtype(0)), sizeof(int64_t))};
}

template <typename Rule, typename Types>
OpDef reduction(Types /*types*/, const GradientRule& gradient = {}) {
  return {.defaults = {{"keep_dims", false}},
          .accepts = std::is_same_v<Types, TypeSet<bool>>
                         ? nullptr
                         : +[](DType dtype) { return is_in(Types(), dtype); },
          .value_inputs = {1},
          .copies_if_same_size = true,
          .infer = infer_reduction,
          .prepare =
              [](const OpCall& call) {
                return reduction_kernel(call, dispatch(Types(), call.dtype(0), []<typename T>() {
                                          return &reduce<T, Rule>;
                                        }));
              },
          .gradient = gradient};
}

/// A tensor of the result's shape, with the reduced axes put back at size one.
Symbol restore_axes(const GradientContext& c, Symbol reduced) {
  if (get_attr<bool>(c.attrs, "keep_dims") || reduced.shape().is_scalar()) return reduced;
  const Shape& shape = c.inputs[0].shape();
  const Tensor& axes = c.inputs[1].info().value;
  if (!axes.is_valid() || !shape.has_rank()) {
    // Only the shape of this sum is used, so a plan does not compute it.
    const Symbol kept = c.graph().apply("Sum", {c.inputs[0], c.inputs[1]}, {{"keep_dims", true}});
    return reshape(reduced, shape_of(kept));
  }
  const std::vector<bool> gone = reduced_axes(shape, axes.to_integers());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (gone[axis]) reduced = expand_dims(reduced, axis);
  }
  return reduced;
}

std::vector<Symbol> spread(const GradientContext& c, const Symbol& grad) {
  return {broadcast_to(restore_axes(c, grad), shape_of(c.inputs[0]))};
}

std::vector<Symbol> mean_gradient(const GradientContext& c) {
  const DType dtype = c.grad().dtype();
  return spread(c, c.grad() / divide_no_nan(cast(size_of(c.inputs[0]), dtype),
                                            cast(size_of(c.outputs[0]), dtype)));
}

/// Elements that tie share the gradient.
std::vector<Symbol> extreme_gradient(const GradientContext& c) {
  const Symbol chosen = cast(equal(c.inputs[0], restore_axes(c, c.outputs[0])), c.grad().dtype());
  const Symbol ties = c.graph().apply("Sum", {chosen, c.inputs[1]}, {{"keep_dims", true}});
  return {chosen / ties * restore_axes(c, c.grad())};
}

/// The product of the other elements, axis by axis and without dividing, since some may be zero.
std::vector<Symbol> product_gradient(const GradientContext& c) {
  const GraphBuilder& graph = c.graph();
  const Tensor& axes = c.inputs[1].info().value;
  if (!axes.is_valid()) throw ValueError("its gradient needs constant axes");
  Symbol grad = restore_axes(c, c.grad());
  Symbol factors = c.inputs[0];
  for (const int64_t entry : axes.to_integers()) {
    const Symbol axis = graph.constant(Tensor::scalar(static_cast<int32_t>(entry)));
    for (const bool reverse : {false, true})
      grad = grad *
             graph.apply("Cumprod", {factors, axis}, {{"exclusive", true}, {"reverse", reverse}});
    factors = graph.apply("Prod", {factors, axis}, {{"keep_dims", true}});
  }
  return {grad};
}

void infer_arg_extreme(const OpCall& call) {
  call.shape_of_rank(1, 0);
  const Shape& shape = call.shape(0);
  const DType dtype = call.outputs[0].dtype;
  if (dtype != DType::kInt32 && dtype != DType::kInt64)
    throw TypeError("an index is int32 or int64, not {}", dtype);
  const auto axis = call.integers(1);
  if (!axis || !shape.has_rank()) return;
  call.outputs[0].shape = reduced_shape(shape, *axis, false);
  if (shape[static_cast<int>(axis->front())] == 0)
    throw ValueError("axis {} of the shape {} is empty", axis->front(), shape);
}

/// The first of several equal extremes wins.
template <typename T, typename Better>
void arg_extreme(size_t length, size_t inner, const KernelContext& c) {
  const bool wide = c.output().dtype() == DType::kInt64;
  const size_t outer = inner == 0 ? 0 : c.output().size() / inner;
  for (size_t row = 0, index = 0; row < outer; ++row) {
    for (size_t column = 0; column < inner; ++column, ++index) {
      const T* line = c.in<T>(0) + row * length * inner + column;
      size_t best = 0;
      Arithmetic<T> best_value = line[0];
      for (size_t at = 1; at < length; ++at) {
        const Arithmetic<T> value = line[at * inner];
        const bool better = Better()(value, best_value);
        best = better ? at : best;
        best_value = better ? value : best_value;
      }
      if (wide) c.out<int64_t>()[index] = static_cast<int64_t>(best);
      if (!wide) c.out<int32_t>()[index] = static_cast<int32_t>(best);
    }
  }
}

template <typename Better>
Kernel prepare_arg_extreme(const OpCall& call) {
  const Shape& shape = call.shape(0);
  const int axis = normalize_axis(call.integers(1)->front(), shape.rank());
  const auto run = dispatch(kRealTypes + TypeSet<bool>(), call.dtype(0),
                            []<typename T>() { return &arg_extreme<T, Better>; });
  return {[run, length = shape[axis], inner = shape.slice(axis + 1).elements()](
              const KernelContext& c) { run(length, inner, c); }};
}

}  // namespace

void register_reduction_ops(OpRegistry& ops) {
  const auto add = [&](std::string_view name, std::string_view dtype, OpDef op) {
    ops.add(fmt::format("{0}(input: {1}, reduction_indices: Tidx) -> (output: {1})", name, dtype),
            std::move(op));
  };
  add("Sum", "T",
      reduction<Sum>(kNumericTypes, [](const GradientContext& c) { return spread(c, c.grad()); }));
  add("Mean", "T", reduction<Mean>(kNumericTypes, mean_gradient));
  add("Prod", "T", reduction<Product>(kNumericTypes, product_gradient));
  add("Max", "T", reduction<Largest>(kRealTypes, extreme_gradient));
  add("Min", "T", reduction<Smallest>(kRealTypes, extreme_gradient));
  add("Any", "bool", reduction<Largest>(TypeSet<bool>()));
  add("All", "bool", reduction<Smallest>(TypeSet<bool>()));

  const Attrs defaults = {{"output_type", DType::kInt64}};
  ops.add("ArgMax(input: T, dimension: Tidx) -> (output: output_type)",
          {.defaults = defaults,
           .value_inputs = {1},
           .infer = infer_arg_extreme,
           .prepare = prepare_arg_extreme<std::greater<>>});
  ops.add("ArgMin(input: T, dimension: Tidx) -> (output: output_type)",
          {.defaults = defaults,
           .value_inputs = {1},
           .infer = infer_arg_extreme,
           .prepare = prepare_arg_extreme<std::less<>>});
}

}  // namespace hansa::internal
