// The activations that multiply a value by a gate of itself. As one op each, they keep only their
// input for the gradient.
#include <numbers>

#include "hansa/ops/core/formulas.h"
#include "hansa/ops/elementwise.h"
#include "hansa/ops/math.h"
#include "hansa/ops/rules.h"

namespace hansa::internal {
namespace {

using Symbols = std::vector<Symbol>;

void add_gated(OpRegistry& ops, const std::string& name, Symbol (*gate)(const Symbol& x),
               kernels::UnaryOp loop, kernels::BinaryOp grad_loop) {
  const OpFormula formula = [gate](const Attrs&, const Symbols& in) {
    return Symbols{in[0] * gate(in[0])};
  };
  ops.add(fmt::format("{}(x: T) -> (y: T)", name),
          {.accepts = is_float32_or_64,
           .loop = loop,
           .infer = infer_like_input,
           .prepare = [loop](const OpCall&) { return unary_kernel(loop); },
           .gradient =
               [name](const GradientContext& c) {
                 return Symbols{c.graph().apply(name + "Grad", {c.grad(), c.inputs[0]})};
               },
           .formula = formula});
  const OpFormula backward = [formula](const Attrs& attrs, const Symbols& in) {
    return backward_of(formula, 1)(attrs, {in[1], in[0]});
  };
  ops.add(fmt::format("{}Grad(grad: T, x: T) -> (x_grad: T)", name),
          {.accepts = is_float32_or_64,
           .loop = grad_loop,
           .infer = [](const OpCall& call) { call.outputs[0].shape = common_shape(call); },
           .prepare = [grad_loop](const OpCall& call) { return binary_kernel(call, grad_loop); },
           .gradient = gradient_of(backward),
           .formula = backward});
}

Symbol normal_cdf(const Symbol& x) {
  return x.graph().apply("Erfc", {x * (-std::numbers::sqrt2 / 2)}) * 0.5;
}

Symbol near_normal_cdf(const Symbol& x) {
  constexpr double kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return sigmoid(x * (square(x) * (0.044715 * kSlope) + kSlope));
}

}  // namespace

void register_gate_ops(OpRegistry& ops) {
  using enum kernels::UnaryOp;
  using enum kernels::BinaryOp;
  add_gated(ops, "HansaGelu", normal_cdf, kGelu, kGeluGrad);
  add_gated(ops, "HansaGeluTanh", near_normal_cdf, kGeluTanh, kGeluTanhGrad);
  add_gated(ops, "HansaSilu", sigmoid, kSilu, kSiluGrad);
}

}  // namespace hansa::internal
