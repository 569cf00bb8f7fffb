// Group normalisation of NHWC images.
#include "hansa/backends/cpu/kernels/pixel_norm.h"
#include "hansa/graph/outline.h"
#include "hansa/ops/core/formulas.h"
#include "hansa/ops/math.h"

namespace hansa::internal {
namespace {

using Symbols = std::vector<Symbol>;

enum Input : size_t { kX, kScale, kOffset, kGrad };

void infer(const OpCall& call) {
  Shape x = call.shape_of_rank(kX, 4);
  for (size_t input = kScale; input < call.inputs.size(); ++input) {
    const auto merged = x.merge(
        input == kGrad ? call.shape(input)
                       : Shape::unknown_dims(4).with_dim(3, call.shape_of_rank(input, 1)[0]));
    if (!merged)
      throw ValueError("input {}, of shape {}, does not fit {}", input, call.shape(input), x);
    x = *merged;
  }
  const auto groups = call.attr<int64_t>("groups");
  if (groups < 1 || (x[3] != kUnknown && x[3] % groups != 0))
    throw ValueError("the channels of {} do not split into {} groups", x, groups);
  for (TensorInfo& output : call.outputs) output.shape = {x[3]};
  call.outputs[kX].shape = x;
}

Kernel prepare(const OpCall& call) {
  const auto size = [&](int axis) { return static_cast<size_t>(call.shape(kX)[axis]); };
  const kernels::GroupNorm sizes{size(0),
                                 {size(1) * size(2), size(3)},
                                 static_cast<size_t>(call.attr<int64_t>("groups")),
                                 call.attr<float>("epsilon")};
  const bool is_forward = call.outputs.size() == 1;
  const auto run = [=](const KernelContext& c) {
    kernels::GroupNorm norm = sizes;
    norm.scale = c.in<float>(kScale);
    norm.offset = c.in<float>(kOffset);
    if (is_forward) return kernels::normalize_groups(norm, {c.in<float>(kX)}, c.out<float>());
    kernels::normalize_groups_backward(
        norm, {c.in<float>(kX)}, c.in<float>(kGrad),
        {c.out<float>(kX), c.out<float>(kScale), c.out<float>(kOffset)});
  };
  return {run, {{0, static_cast<int>(is_forward ? kX : kGrad)}}};
}

Symbols forward_formula(const Attrs& attrs, const Symbols& in) {
  const Symbols sizes = sizes_of(in[kX], 4);
  const GraphBuilder& graph = in[kX].graph();
  const Symbol groups =
      graph.constant(Tensor::scalar(static_cast<int32_t>(get_attr<int64_t>(attrs, "groups"))));
  const Symbol split =
      graph.apply("Pack", {sizes[0], groups, graph.apply("FloorDiv", {sizes[3], groups})});
  // By channel first, so that every pass over the whole batch has long rows.
  const auto mean = [&](const Symbol& x) {
    const Symbol means = reduce_mean(x, {1, 2}, true);
    const Symbol grouped = reduce_mean(graph.apply("Reshape", {means, split}), {2}, true);
    return graph.apply("Reshape", {broadcast_to(grouped, split), shape_of(means)});
  };
  const Symbol centered = in[kX] - mean(in[kX]);
  const Symbol precision = rsqrt(mean(square(centered)) + get_attr<float>(attrs, "epsilon"));
  return {centered * (precision * in[kScale]) + in[kOffset]};
}

Symbols gradient(const GradientContext& c) {
  return outputs_of(
      c.graph(),
      c.graph().add("HansaGroupNormalizeGrad",
                    {c.inputs[kX], c.inputs[kScale], c.inputs[kOffset], c.grad()}, c.attrs));
}

}  // namespace

void register_group_norm_ops(OpRegistry& ops) {
  OpDef op{.defaults = {{"epsilon", 1e-5F}, {"groups", 1}},
           .accepts = is_float32_or_64,
           .infer = infer,
           .prepare = prepare,
           .gradient = gradient,
           .formula = forward_formula};
  ops.add("HansaGroupNormalize(x: T, scale: T, offset: T) -> (y: T)", op);
  op.formula = backward_of(forward_formula, 3);
  op.gradient = gradient_of(op.formula);
  ops.add(
      "HansaGroupNormalizeGrad(x: T, scale: T, offset: T, grad: T) -> (x_grad: T, scale_grad: T, "
      "offset_grad: T)",
      op);
}

}  // namespace hansa::internal
