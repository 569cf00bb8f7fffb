// Layer and RMS normalisation of a matrix's rows.
#include "hansa/backends/cpu/kernels/row_norm.h"

#include "hansa/graph/outline.h"
#include "hansa/ops/core/formulas.h"
#include "hansa/ops/math.h"

namespace hansa::internal {
namespace {

using Symbols = std::vector<Symbol>;

enum Input : size_t { kX, kScale, kOffset, kGrad };

/// Gives the matrix's shape.
Shape check_inputs(const OpCall& call) {
  Shape x = call.shape_of_rank(kX, 2);
  for (size_t input = kScale; input < call.inputs.size(); ++input) {
    const auto merged = x.merge(input == kGrad ? call.shape(input)
                                               : Shape{kUnknown, call.shape_of_rank(input, 1)[0]});
    if (!merged)
      throw ValueError("input {}, of shape {}, does not fit {}", input, call.shape(input), x);
    x = *merged;
  }
  return x;
}

kernels::RowNorm resolve(const OpCall& call) {
  return {static_cast<size_t>(call.shape(kX)[0]), static_cast<size_t>(call.shape(kX)[1]),
          call.attr<float>("epsilon"), call.attr<bool>("centered")};
}

Kernel prepare_forward(const OpCall& call) {
  return {[norm = resolve(call)](const KernelContext& c) {
            kernels::normalize_rows(norm, c.in<float>(kX), c.in<float>(kScale),
                                    c.in<float>(kOffset), c.out<float>());
          },
          {{0, kX}}};
}

void infer_backward(const OpCall& call) {
  const Shape x = call.outputs[kX].shape = check_inputs(call);
  for (const size_t output : {kScale, kOffset})
    call.outputs[output].shape = {call.attr<bool>("of_parameters") ? x[1] : 0};
}

Kernel prepare_backward(const OpCall& call) {
  return {[norm = resolve(call), all = call.attr<bool>("of_parameters")](const KernelContext& c) {
            kernels::normalize_rows_backward(
                norm, c.in<float>(kX), c.in<float>(kScale), c.in<float>(kGrad), c.out<float>(kX),
                all ? c.out<float>(kScale) : nullptr, all ? c.out<float>(kOffset) : nullptr);
          },
          {{0, kGrad}, {0, kX}}};
}

Symbols forward_formula(const Attrs& attrs, const Symbols& in) {
  in[kX].refine_shape(Shape::unknown_dims(2));
  const Symbol x =
      get_attr<bool>(attrs, "centered") ? in[kX] - reduce_mean(in[kX], {1}, true) : in[kX];
  const Symbol variance = reduce_mean(square(x), {1}, true);
  return {x * rsqrt(variance + get_attr<float>(attrs, "epsilon")) * in[kScale] + in[kOffset]};
}

Symbols backward_formula(const Attrs& attrs, const Symbols& in) {
  const bool all = get_attr<bool>(attrs, "of_parameters");
  Symbols grads = backward_of(forward_formula, all ? 3 : 1)(attrs, in);
  if (!all) grads.resize(3, zeros(in[kX].graph(), {in[kX].dtype(), {0}}));
  return grads;
}

Symbols gradient(const GradientContext& c) {
  const bool all = c.wanted[kScale] || c.wanted[kOffset];
  Attrs attrs = c.attrs;
  attrs["of_parameters"] = all;
  Symbols grads = outputs_of(
      c.graph(),
      c.graph().add("HansaNormalizeGrad",
                    {c.inputs[kX], c.inputs[kScale], c.inputs[kOffset], c.grad()}, attrs));
  grads.resize(all ? 3 : 1);
  return grads;
}

}  // namespace

void register_row_norm_ops(OpRegistry& ops) {
  ops.add("HansaNormalize(x: T, scale: T, offset: T) -> (y: T)",
          {.defaults = {{"epsilon", 1e-5F}, {"centered", true}},
           .accepts = is_float32_or_64,
           .infer = [](const OpCall& call) { call.outputs[0].shape = check_inputs(call); },
           .prepare = prepare_forward,
           .gradient = gradient,
           .formula = forward_formula});
  // Without `of_parameters`, the last two outputs are empty.
  ops.add(
      "HansaNormalizeGrad(x: T, scale: T, offset: T, grad: T) -> (x_grad: T, scale_grad: T, "
      "offset_grad: T)",
      {.defaults = {{"epsilon", 1e-5F}, {"centered", true}, {"of_parameters", true}},
       .accepts = is_float32_or_64,
       .infer = infer_backward,
       .prepare = prepare_backward,
       .gradient = gradient_of(backward_formula),
       .formula = backward_formula});
}

}  // namespace hansa::internal
