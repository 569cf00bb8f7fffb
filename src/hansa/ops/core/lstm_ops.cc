// An LSTM over a whole sequence, and its gradient: in float32, without peepholes or cell clipping.
#include <algorithm>

#include "hansa/backends/cpu/kernels/lstm.h"
#include "hansa/ops/core/backward_formulas.h"
#include "hansa/ops/core/recurrence.h"
#include "hansa/ops/math.h"

namespace hansa::internal {
namespace {

// Both ops start with these inputs. The gradient's go on with the trace and two of its gradients.
enum Input : size_t { kLength, kX, kCell, kOutput, kWeights, kPeephole, kBias = 8, kTrace };
constexpr size_t kTraceParts = 7;

bool is_float32(DType dtype) { return dtype == DType::kFloat32; }

/// Sizes may be unknown.
kernels::LstmShape check_inputs(const OpCall& call) {
  if (call.attr<bool>("use_peephole") ||
      (call.attrs.contains("cell_clip") && call.attr<float>("cell_clip") > 0))
    throw ValueError("peepholes and cell clipping are not supported");
  const Shape x = call.shape_of_rank(kX, 3);
  const int64_t known = call.shape_of_rank(kPeephole, 1)[0];
  const int64_t units = known != kUnknown ? known : call.shape_of_rank(kCell, 2)[1];
  const int64_t gates = units == kUnknown ? kUnknown : 4 * units;
  const int64_t rows = units == kUnknown || x[2] == kUnknown ? kUnknown : x[2] + units;
  expect_input_shape(call, kLength, {});
  for (const size_t state : {kCell, kOutput}) expect_input_shape(call, state, {x[1], units});
  expect_input_shape(call, kWeights, {rows, gates});
  for (size_t input = kPeephole; input < kBias; ++input) expect_input_shape(call, input, {units});
  expect_input_shape(call, kBias, {gates});
  for (size_t input = kTrace; input < call.inputs.size(); ++input)
    expect_input_shape(call, input, {x[0], x[1], units});
  return {x[0], x[1], x[2], units};
}

kernels::LstmInputs inputs_of(const KernelContext& c) {
  const int64_t length = *c.in<int64_t>(kLength), steps = c.input(kX).shape()[0];
  if (length < 0 || length > steps)
    throw ValueError("seq_len_max must be from 0 to the {} steps of x, got {}", steps, length);
  return {length,
          c.in<float>(kX),
          c.in<float>(kCell),
          c.in<float>(kOutput),
          c.in<float>(kWeights),
          c.in<float>(kBias)};
}

void infer_forward(const OpCall& call) {
  const kernels::LstmShape shape = check_inputs(call);
  for (TensorInfo& output : call.outputs) output.shape = {shape.steps, shape.batch, shape.units};
}

Kernel prepare_forward(const OpCall& call) {
  const kernels::Lstm lstm(check_inputs(call));
  const auto run = [lstm](const KernelContext& c) {
    const auto out = [&](size_t index) { return c.out<float>(index); };
    lstm.forward(inputs_of(c), {out(0), out(1), out(2), out(3), out(4), out(5), out(6)}, c.scratch);
  };
  return {.run = run, .scratch_bytes = lstm.scratch_bytes()};
}

void infer_backward(const OpCall& call) {
  check_inputs(call);
  for (size_t input = kX; input <= kBias; ++input)
    call.outputs[input - kX].shape = call.shape(input);
}

Kernel prepare_backward(const OpCall& call) {
  const kernels::Lstm lstm(check_inputs(call));
  const auto run = [lstm](const KernelContext& c) {
    const auto in = [&](size_t index) { return c.in<float>(kTrace + index); };
    const auto of = [&](size_t input) { return c.out<float>(input - kX); };
    lstm.backward(inputs_of(c), {in(0), in(1), in(2), in(3), in(4), in(5), in(6)}, in(kTraceParts),
                  in(kTraceParts + 1), {of(kX), of(kCell), of(kOutput), of(kWeights), of(kBias)},
                  c.scratch);
    for (size_t input = kPeephole; input < kBias; ++input)
      std::fill_n(of(input), c.input(input).size(), 0.0F);
  };
  return {.run = run, .scratch_bytes = lstm.scratch_bytes()};
}

std::vector<Symbol> lstm_gradient(const GradientContext& c) {
  std::vector<Symbol> inputs(c.inputs.begin(), c.inputs.end());
  inputs.insert(inputs.end(), c.outputs.begin(), c.outputs.end());
  for (size_t part = 0; part < kTraceParts; ++part) {
    const Symbol& grad = c.output_grads[part];
    if (part == 1 || part == kTraceParts - 1) {
      inputs.push_back(grad.is_valid() ? grad : zeros_like(c.outputs[part]));
    } else if (grad.is_valid()) {
      throw ValueError("only its outputs cs and h have gradients");
    }
  }
  const BuiltNode& node = c.graph().add("BlockLSTMGradV2", inputs, {{"use_peephole", false}});
  std::vector<Symbol> grads(1);
  for (int index = 0; index < std::ssize(node.outputs); ++index)
    grads.push_back(c.graph().output(node, index));
  return grads;
}

}  // namespace

void register_lstm_ops(OpRegistry& ops) {
  const std::string inputs =
      "seq_len_max: int64, x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T";
  const std::string trace = "i: T, cs: T, f: T, o: T, ci: T, co: T, h: T";
  ops.add(fmt::format("BlockLSTMV2({}) -> ({})", inputs, trace),
          {.defaults = {{"cell_clip", 0.0F}, {"use_peephole", false}},
           .accepts = is_float32,
           .infer = infer_forward,
           .prepare = prepare_forward,
           .gradient = lstm_gradient});
  ops.add(
      fmt::format("BlockLSTMGradV2({}, {}, cs_grad: T, h_grad: T) -> (x_grad: T, cs_prev_grad: T, "
                  "h_prev_grad: T, w_grad: T, wci_grad: T, wcf_grad: T, wco_grad: T, b_grad: T)",
                  inputs, trace),
      {.accepts = is_float32,
       .infer = infer_backward,
       .prepare = prepare_backward,
       .gradient = lstm_grad_gradient});
}

}  // namespace hansa::internal
