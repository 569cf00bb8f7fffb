// Elementwise functions of one tensor, and the ops that compute their gradients.
#include <cmath>

#include "hansa/ops/core/conjugate.h"
#include "hansa/ops/elementwise.h"
#include "hansa/ops/math.h"
#include "hansa/tensor/convert.h"

namespace hansa::internal {
namespace {

using kernels::BinaryOp;
using kernels::UnaryOp;

constexpr auto kSignedReals = kFloatingTypes + kSignedTypes;

constexpr auto kNegate = []<typename T>(T x) {
  if constexpr (std::is_integral_v<T>) {
    return kSubtract(T{0}, x);
  } else {
    return -x;
  }
};

constexpr auto kSign = []<typename T>(T x) {
  if constexpr (kIsComplex<T>) {
    return x == T(0) ? x : x / std::abs(x);
  } else {
    return x > 0 ? T(1) : x < 0 ? T(-1) : x;
  }
};

/// For a function whose gradient is the op `op(y, grad)`.
GradientRule by_op(const char* op) {
  return [op](const GradientContext& c) {
    return std::vector{c.graph().apply(op, {c.outputs[0], c.grad()})};
  };
}

template <typename From, typename To>
void cast_loop(const void* x, void* out, size_t count) {
  for (size_t index = 0; index < count; ++index) {
    static_cast<To*>(out)[index] = convert<To>(static_cast<const From*>(x)[index]);
  }
}

Kernel prepare_cast(const OpCall& call) {
  if (call.dtype(0) == call.outputs[0].dtype) {
    return {[](const KernelContext& c) {
      copy_elements(c.input(0), 0, c.output(), 0, c.output().size());
    }};
  }
  return unary_kernel(dispatch(kPlainTypes, call.dtype(0), [&]<typename From>() {
    return dispatch(kPlainTypes, call.outputs[0].dtype,
                    []<typename To>() -> UnaryLoop { return cast_loop<From, To>; });
  }));
}

void infer_cast(const OpCall& call) {
  const DType from = call.dtype(0);
  const DType to = call.outputs[0].dtype;
  if (from != to && !(is_plain(from) && is_plain(to)))
    throw TypeError("cannot cast {} to {}", from, to);
  infer_like_input(call);
}

/// For an op `(y, dy)` that is linear in `dy`, and whose result changes with `y` by `dy *
/// slope(y)`.
GradientRule of_backward(const char* op, Symbol (*slope)(const Symbol& y)) {
  return [=](const GradientContext& c) {
    const Symbol& y = c.inputs[0];
    return std::vector{c.grad() * c.inputs[1] * slope(y), c.graph().apply(op, {y, c.grad()})};
  };
}

void register_gradient_ops(OpRegistry& ops) {
  using S = const Symbol&;
  ops.add("ReluGrad(gradients: T, features: T) -> (backprops: T)",
          binary_op(
              kRealTypes, []<typename T>(T grad, T x) { return x > 0 ? grad : T(0); },
              BinaryOp::kReluGrad,
              [](const GradientContext& c) {
                return std::vector{c.graph().apply("ReluGrad", {c.grad(), c.inputs[1]})};
              }));
  ops.add("TanhGrad(y: T, dy: T) -> (z: T)",
          binary_op(
              kInexactTypes, []<typename T>(T y, T dy) { return dy * (T(1) - y * y); },
              BinaryOp::kTanhGrad, of_backward("TanhGrad", [](S y) { return -2 * y; })));
  ops.add("SigmoidGrad(y: T, dy: T) -> (z: T)",
          binary_op(
              kInexactTypes, []<typename T>(T y, T dy) { return dy * y * (T(1) - y); },
              BinaryOp::kSigmoidGrad, of_backward("SigmoidGrad", [](S y) { return 1 - 2 * y; })));
  ops.add("SqrtGrad(y: T, dy: T) -> (z: T)",
          binary_op(
              kInexactTypes, [](auto y, auto dy) { return dy / conjugate(y + y); }, {},
              of_backward("SqrtGrad", [](S y) { return -0.5 / square(y); })));
  ops.add("ReciprocalGrad(y: T, dy: T) -> (z: T)",
          binary_op(
              kInexactTypes, [](auto y, auto dy) { return -dy * conjugate(y) * conjugate(y); }, {},
              of_backward("ReciprocalGrad", [](S y) { return -2 * y; })));
  ops.add(
      "RsqrtGrad(y: T, dy: T) -> (z: T)",
      binary_op(
          kInexactTypes, []<typename T>(T y, T dy) { return -dy * conjugate(y * y * y) / T(2); },
          {}, of_backward("RsqrtGrad", [](S y) { return -1.5 * square(y); })));
}

}  // namespace

void register_unary_ops(OpRegistry& ops) {
  using S = const Symbol&;
  const auto add = [&](std::string_view name, OpDef op) {
    ops.add(fmt::format("{}(x: T) -> (y: T)", name), std::move(op));
  };
  add("Neg", unary_op(kSignedReals + kComplexTypes, kNegate, UnaryOp::kNeg,
                      chain([](S, S, S grad) { return -grad; })));
  add("Abs", unary_op(
                 kSignedReals, []<typename T>(T x) { return std::signbit(x) ? kNegate(x) : x; },
                 UnaryOp::kAbs,
                 chain([](S x, S, S grad) { return grad * x.graph().apply("Sign", {x}); })));
  add("Sign", unary_op(kSignedReals + kComplexTypes, kSign, std::nullopt,
                       chain([](S, S, S) { return Symbol(); })));
  add("Square", unary_op(
                    kNumericTypes, [](auto x) { return kMultiply(x, x); }, UnaryOp::kSquare,
                    chain([](S x, S, S grad) { return grad * (2 * x); })));
  add("Sqrt",
      unary_op(
          kInexactTypes, [](auto x) { return std::sqrt(x); }, UnaryOp::kSqrt, by_op("SqrtGrad")));
  add("Rsqrt", unary_op(
                   kInexactTypes, []<typename T>(T x) { return T(1) / std::sqrt(x); },
                   UnaryOp::kRsqrt, by_op("RsqrtGrad")));
  add("Reciprocal",
      unary_op(
          kInexactTypes, []<typename T>(T x) { return T(1) / x; }, UnaryOp::kReciprocal,
          chain([](S, S y, S grad) { return -grad * square(y); })));
  add("Exp", unary_op(
                 kInexactTypes, [](auto x) { return std::exp(x); }, UnaryOp::kExp,
                 chain([](S, S y, S grad) { return grad * y; })));
  add("Log", unary_op(
                 kInexactTypes, [](auto x) { return std::log(x); }, UnaryOp::kLog,
                 chain([](S x, S, S grad) { return grad / x; })));
  add("Tanh",
      unary_op(
          kInexactTypes, [](auto x) { return std::tanh(x); }, UnaryOp::kTanh, by_op("TanhGrad")));
  add("Sigmoid", unary_op(
                     kInexactTypes, []<typename T>(T x) { return T(1) / (T(1) + std::exp(-x)); },
                     UnaryOp::kSigmoid, by_op("SigmoidGrad")));
  // The output is positive where the input is, so the input need not be kept for the gradient.
  ops.add("Relu(features: T) -> (activations: T)",
          unary_op(
              kRealTypes, []<typename T>(T x) { return kMaximum(x, T(0)); }, UnaryOp::kRelu,
              chain([](S, S y, S grad) {
                return y.graph().apply("ReluGrad", {grad, y});
              })));
  ops.add("Cast(x: SrcT) -> (y: DstT)",
          {.copies_if_same_size = true,
           .infer = infer_cast,
           .prepare = prepare_cast,
           .gradient = chain([](S x, S, S grad) { return cast(grad, x.dtype()); })});
  register_gradient_ops(ops);
}

}  // namespace hansa::internal
