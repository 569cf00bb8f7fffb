// The steps of a GRU over a whole sequence, and their gradient. What needs no loop over time is
// left to ordinary products, which the engine can fuse with an optimizer, or leave out.
#include "hansa/backends/cpu/kernels/gru.h"
#include "hansa/graph/outline.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/core/formulas.h"
#include "hansa/ops/core/recurrence.h"
#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"

namespace hansa::internal {
namespace {

using Symbols = std::vector<Symbol>;

enum Input : size_t { kProjected, kFirst, kKernel, kBias };
enum Output : size_t { kOutputs, kGates, kMemory };
enum GradInput : size_t { kOwnGates, kOwnMemory, kOwnKernel, kPrevious, kGrad };
enum GradOutput : size_t { kOfProjected, kOfProduct, kOfFirst };

/// The shapes of the gates and of the outputs. Both ops have such gates first, and the kernel
/// third.
std::pair<Shape, Shape> sequence_shapes(const OpCall& call) {
  const Shape gates = call.shape_of_rank(kProjected, 3);
  const int64_t units = call.shape_of_rank(kKernel, 2)[0];
  const int64_t width = units == kUnknown ? gates[2] : 3 * units;
  expect_input_shape(call, kProjected, {kUnknown, kUnknown, width});
  expect_input_shape(call, kKernel, {units, width});
  return {gates.with_dim(2, width), gates.with_dim(2, units)};
}

kernels::GruShape resolve(const OpCall& call) {
  const Shape outputs = sequence_shapes(call).second;
  return {static_cast<size_t>(outputs[0]), static_cast<size_t>(outputs[1]),
          static_cast<size_t>(outputs[2]), call.attr<bool>("reset_first")};
}

void infer_forward(const OpCall& call) {
  const auto [gates, outputs] = sequence_shapes(call);
  expect_input_shape(call, kFirst, outputs.slice(1));
  expect_input_shape(call, kBias, gates.slice(2));
  call.outputs[kGates].shape = gates;
  call.outputs[kOutputs].shape = call.outputs[kMemory].shape = outputs;
}

Kernel prepare_forward(const OpCall& call) {
  return {[shape = resolve(call)](const KernelContext& c) {
            kernels::run_gru(shape, c.in<float>(kProjected), c.in<float>(kFirst),
                             c.in<float>(kKernel), c.in<float>(kBias), c.out<float>(kOutputs),
                             {c.out<float>(kGates), c.out<float>(kMemory)});
          },
          {{kGates, kProjected}}};
}

void infer_backward(const OpCall& call) {
  const auto [gates, outputs] = sequence_shapes(call);
  for (const size_t input : {kOwnMemory, kPrevious, kGrad})
    expect_input_shape(call, input, outputs);
  call.outputs[kOfProjected].shape = call.outputs[kOfProduct].shape = gates;
  call.outputs[kOfFirst].shape = outputs.slice(1);
}

Kernel prepare_backward(const OpCall& call) {
  return {[shape = resolve(call)](const KernelContext& c) {
            kernels::run_gru_backward(
                shape, c.in<float>(kOwnKernel), c.in<float>(kPrevious),
                {c.in<float>(kOwnGates), c.in<float>(kOwnMemory)}, c.in<float>(kGrad),
                {c.out<float>(kOfProjected), c.out<float>(kOfProduct), c.out<float>(kOfFirst)});
          },
          {{kOfProjected, kOwnGates}}};
}

/// From update, reset and candidate to the op's order of the gates, or back.
Symbols in_order(const Attrs& attrs, Symbols gates) {
  if (get_attr<bool>(attrs, "reset_first")) std::swap(gates[0], gates[1]);
  return gates;
}

Symbols forward_formula(const Attrs& attrs, const Symbols& in) {
  const auto cell = [&](const Symbols& arguments) -> Symbols {
    const Symbol& last = arguments[3];
    const Symbols fresh = in_order(attrs, split_gates(arguments[0], 3));
    const Symbols old =
        in_order(attrs, split_gates(bias_add(matmul(last, arguments[1]), arguments[2]), 3));
    const Symbol update = sigmoid(fresh[0] + old[0]), reset = sigmoid(fresh[1] + old[1]);
    const Symbol candidate = tanh(fresh[2] + reset * old[2]);
    const Symbol output = candidate + update * (last - candidate);
    return {output, output, update, reset, candidate, old[2]};
  };
  const Symbols all = recur({{in[kProjected]}, {in[kKernel], in[kBias]}, {in[kFirst]}, 5}, cell);
  return {all[1], concat(in_order(attrs, {all[2], all[3], all[4]}), 2), all[5]};
}

Symbols backward_formula(const Attrs& attrs, const Symbols& in) {
  const auto cell = [&](const Symbols& arguments) -> Symbols {
    const Symbols gates = in_order(attrs, split_gates(arguments[0], 3));
    const Symbol &update = gates[0], &reset = gates[1], &candidate = gates[2];
    const Symbol &memory = arguments[1], &last = arguments[2], &kernel = arguments[4];
    const Symbol dh = arguments[3] + arguments[5];
    const Symbol of_candidate = dh * (1 - update) * (1 - square(candidate));
    const Symbol of_update = dh * (last - candidate) * (update * (1 - update));
    const Symbol of_reset = of_candidate * memory * (reset * (1 - reset));
    const Symbol of_memory = of_candidate * reset;
    const Symbol of_product = concat(in_order(attrs, {of_update, of_reset, of_memory}), 1);
    return {dh * update + matmul(of_product, kernel, false, true), of_update, of_reset,
            of_candidate, of_memory};
  };
  const Symbol none = broadcast_to(scalar_like(in[kGrad], 0), slice(shape_of(in[kGrad]), {1}, {2}));
  none.refine_shape(in[kGrad].shape().has_rank() ? in[kGrad].shape().slice(1) : none.shape());
  const Symbols all = recur({.sequences = {in[kOwnGates], in[kOwnMemory], in[kPrevious], in[kGrad]},
                             .weights = {in[kOwnKernel]},
                             .state = {none},
                             .results = 4,
                             .backwards = true},
                            cell);
  return {concat(in_order(attrs, {all[1], all[2], all[3]}), 2),
          concat(in_order(attrs, {all[1], all[2], all[4]}), 2), all[0]};
}

/// A row for each step of each example.
Symbol as_rows(const Symbol& sequence) {
  const Symbols sizes = sizes_of(sequence, 3);
  return reshape(sequence, stack({sizes[0] * sizes[1], sizes[2]}));
}

Symbols gradient(const GradientContext& c) {
  // Only a second derivative comes by way of the trace.
  if (c.output_grads[kGates].is_valid() || c.output_grads[kMemory].is_valid())
    return gradient_of(forward_formula)(c);
  const GraphBuilder& graph = c.graph();
  const Symbol states = concat({expand_dims(c.inputs[kFirst], 0), c.outputs[kOutputs]});
  const Symbol previous = graph.apply(
      "Slice", {states, shape_constant(graph, {0, 0, 0}), shape_of(c.outputs[kOutputs])});
  const Symbols of = outputs_of(graph, graph.add("HansaGruGrad",
                                                 {c.outputs[kGates], c.outputs[kMemory],
                                                  c.inputs[kKernel], previous, c.grad()},
                                                 c.attrs));
  const Symbol of_product = as_rows(of[kOfProduct]);
  return {of[kOfProjected], of[kOfFirst], matmul(as_rows(previous), of_product, true),
          graph.apply("BiasAddGrad", {of_product})};
}

}  // namespace

void register_gru_ops(OpRegistry& ops) {
  const Attrs defaults = {{"reset_first", false}};
  ops.add(
      "HansaGru(projected: T, first: T, kernel: T, bias: T) -> (outputs: T, gates: T, memory: T)",
      {.defaults = defaults,
       .accepts = is_float32_or_64,
       .infer = infer_forward,
       .prepare = prepare_forward,
       .gradient = gradient,
       .formula = forward_formula});
  ops.add(
      "HansaGruGrad(gates: T, memory: T, kernel: T, previous: T, grad: T) -> (projected_grad: T, "
      "product_grad: T, first_grad: T)",
      {.defaults = defaults,
       .accepts = is_float32_or_64,
       .infer = infer_backward,
       .prepare = prepare_backward,
       .gradient = gradient_of(backward_formula),
       .formula = backward_formula});
}

}  // namespace hansa::internal
