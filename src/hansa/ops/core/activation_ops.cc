// Bounded and scaled activations, and the ops that TensorFlow's gradients of activations use.
#include <cmath>

#include "hansa/ops/arrays.h"
#include "hansa/ops/elementwise.h"
#include "hansa/ops/math.h"

namespace hansa::internal {
namespace {

using S = const Symbol&;

constexpr double kSeluScale = 1.0507009873554804934;
/// What Selu tends to, negated, far below zero.
constexpr double kSeluFloor = 1.7580993408473768599;

void infer_same_shapes(const OpCall& call) {
  const auto merged = call.shape(0).merge(call.shape(1));
  if (!merged) throw ValueError("the shapes {} and {} must be equal", call.shape(0), call.shape(1));
  call.outputs[0].shape = *merged;
}

void register_relu6(OpRegistry& ops) {
  ops.add("Relu6(features: T) -> (activations: T)",
          unary_op(
              kRealTypes, []<typename T>(T x) { return kMinimum(kMaximum(x, T(0)), T(6)); },
              kernels::UnaryOp::kRelu6, chain([](S, S y, S grad) {
                return y.graph().apply("Relu6Grad", {grad, y});
              })));
  OpDef backward = binary_op(
      kRealTypes, []<typename T>(T grad, T x) { return x > 0 && x < 6 ? grad : T(0); },
      kernels::BinaryOp::kRelu6Grad,
      [](const GradientContext& c) {
        return std::vector{c.graph().apply("Relu6Grad", {c.grad(), c.inputs[1]})};
      });
  backward.infer = infer_same_shapes;
  ops.add("Relu6Grad(gradients: T, features: T) -> (backprops: T)", std::move(backward));
}

Kernel prepare_leaky_relu_grad(const OpCall& call) {
  return dispatch(kFloatingTypes, call.dtype(0), [&]<typename T>() -> Kernel {
    return {[alpha = call.attr<float>("alpha")](const KernelContext& c) {
      for (size_t index = 0; index < c.output().size(); ++index) {
        const Arithmetic<T> grad = c.in<T>(0)[index];
        c.out<T>()[index] = static_cast<T>(c.in<T>(1)[index] > 0 ? grad : grad * alpha);
      }
    }};
  });
}

/// Each bound is a scalar, or has the input's shape.
void infer_clip(const OpCall& call) {
  for (const int bound : {1, 2}) {
    if (!call.shape(bound).is_scalar() && !call.shape(bound).merge(call.shape(0))) {
      throw ValueError("a bound must be a scalar or have the shape {}, got {}", call.shape(0),
                       call.shape(bound));
    }
  }
  infer_like_input(call);
}

Kernel prepare_clip(const OpCall& call) {
  const auto [cap, lift] = dispatch(kRealTypes, call.dtype(0), []<typename T>() {
    return std::pair<BinaryLoop, BinaryLoop>(binary_loop<T, decltype(kMinimum)>,
                                             binary_loop<T, decltype(kMaximum)>);
  });
  return {[cap = cap, lift = lift](const KernelContext& c) {
    const auto step = [&](int bound) { return c.input(bound).rank() == 0 ? 0 : 1; };
    void* out = c.output().mutable_raw();
    cap(c.input(0).raw(), 1, c.input(2).raw(), step(2), out, c.output().size());
    lift(out, 1, c.input(1).raw(), step(1), out, c.output().size());
  }};
}

std::vector<Symbol> clip_gradient(const GradientContext& c) {
  const Symbol zero = scalar_like(c.grad(), 0);
  const Symbol below = c.inputs[0] < c.inputs[1];
  const Symbol above = c.inputs[0] > c.inputs[2];
  return {where(logical_or(below, above), zero, c.grad()),
          unbroadcast(where(below, c.grad(), zero), c.inputs[1]),
          unbroadcast(where(above, c.grad(), zero), c.inputs[2])};
}

void register_backward_ops(OpRegistry& ops) {
  // Each is its first input times a function of the second, whose derivative is `slope`.
  const auto add = [&](std::string_view name, std::string_view given, auto function,
                       Symbol (*slope)(S)) {
    OpDef op = binary_op(kFloatingTypes, function);
    op.gradient = [slope, own = fmt::format("{}Grad", name)](const GradientContext& c) {
      return std::vector{c.graph().apply(own, {c.grad(), c.inputs[1]}),
                         c.grad() * c.inputs[0] * slope(c.inputs[1])};
    };
    op.infer = infer_same_shapes;
    ops.add(fmt::format("{}Grad(gradients: T, {}: T) -> (backprops: T)", name, given),
            std::move(op));
  };

  const auto below_zero = [](S y) { return cast(y < 0, y.dtype()); };
  add(
      "Elu", "outputs", [](auto grad, auto y) { return y < 0 ? grad * (y + 1) : grad; },
      below_zero);
  add(
      "Selu", "outputs",
      []<typename T>(T grad, T y) { return grad * (y < 0 ? y + T(kSeluFloor) : T(kSeluScale)); },
      below_zero);
  add(
      "Softplus", "features", [](auto grad, auto x) { return grad / (1 + std::exp(-x)); },
      [](S x) { return sigmoid(x) * sigmoid(-x); });
  add(
      "Softsign", "features",
      [](auto grad, auto x) { return grad / ((1 + std::abs(x)) * (1 + std::abs(x))); },
      [](S x) { return -2 * sign(x) / pow(1 + abs(x), 3); });
  ops.add("LeakyReluGrad(gradients: T, features: T) -> (backprops: T)",
          {.defaults = {{"alpha", 0.2F}},
           .accepts = is_floating,
           .infer = infer_same_shapes,
           .prepare = prepare_leaky_relu_grad,
           .gradient = [](const GradientContext& c) {
             return std::vector{c.graph().apply("LeakyReluGrad", {c.grad(), c.inputs[1]}, c.attrs)};
           }});
}

}  // namespace

void register_activation_ops(OpRegistry& ops) {
  ops.add(
      "Selu(features: T) -> (activations: T)",
      unary_op(
          kFloatingTypes,
          []<typename T>(T x) { return x < 0 ? T(kSeluFloor) * std::expm1(x) : T(kSeluScale) * x; },
          {}, chain([](S, S y, S grad) {
            return y.graph().apply("SeluGrad", {grad, y});
          })));
  ops.add("Softsign(features: T) -> (activations: T)",
          unary_op(
              kFloatingTypes, [](auto x) { return x / (1 + std::abs(x)); }, {},
              chain([](S x, S, S grad) {
                return x.graph().apply("SoftsignGrad", {grad, x});
              })));
  ops.add("MulNoNan(x: T, y: T) -> (z: T)",
          binary_op(
              kInexactTypes, []<typename T>(T x, T y) { return y == T(0) ? T(0) : x * y; }, {},
              [](const GradientContext& c) {
                return std::vector{c.graph().apply("MulNoNan", {c.grad(), c.inputs[1]}),
                                   c.graph().apply("MulNoNan", {c.inputs[0], c.grad()})};
              }));
  ops.add("ClipByValue(t: T, clip_value_min: T, clip_value_max: T) -> (output: T)",
          {.accepts = is_real,
           .infer = infer_clip,
           .prepare = prepare_clip,
           .gradient = clip_gradient});
  register_relu6(ops);
  register_backward_ops(ops);
}

}  // namespace hansa::internal
