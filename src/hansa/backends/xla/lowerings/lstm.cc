// An LSTM over a whole sequence, and its gradient. Only the recurrent product is inside the loop.
#include "hansa/backends/xla/lowerings/arrays.h"

namespace hansa::xla {
namespace {

enum Input : size_t {
  kLength,
  kX,
  kFirstCell,
  kFirstOutput,
  kWeights,
  kPeephole,
  kBias = 8,
  kTrace
};
/// The outputs. The gradient takes them from `kTrace` on, and then the gradients of two of them.
enum Part : size_t { kIn, kCell, kForget, kOut, kCandidate, kCellTanh, kOutput, kParts };

struct Lstm {
  explicit Lstm(Use& use)
      : steps(use[kX].dims[0]),
        batch(use[kX].dims[1]),
        features(use[kX].dims[2].fixed()),
        units(use[kPeephole].dims[0].fixed()),
        kernel(slice_axis(use[kWeights], 0, 0, features)),
        recurrent(slice_axis(use[kWeights], 0, features, units)) {
    const Val most = use.builder().size(steps, DType::kInt64);
    use.require((use[kLength] >= 0) & (use[kLength] <= most));
    length = convert(minimum(use[kLength], most), DType::kInt32);
  }

  bool is_empty() const { return steps.bound == 0 || batch.bound == 0 || units == 0; }

  Dim steps;
  Dim batch;
  int64_t features;
  int64_t units;
  /// The weights of the inputs, and those of the previous output.
  Val kernel;
  Val recurrent;
  Val length;
};

Val at_step(const Val& sequence, const Val& step) {
  return reshape(dynamic_slice(sequence, 0, step, 1), {sequence.dims[1], sequence.dims[2]});
}

Val as_step(const Val& x) { return expanded(x, 0); }

Vals all_zeros(const Use& use) {
  Vals results;
  for (size_t output = 0; output < use.output_count(); ++output)
    results.push_back(zero_output(use, output));
  return results;
}

Vals lower_forward(Use& use) {
  const Lstm lstm(use);
  Vals state = all_zeros(use);
  if (lstm.is_empty()) return state;
  const Val projected = dot(use[kX], lstm.kernel, {{2}, {0}}) + use[kBias];
  // After the trace come the last cell and the last output.
  state.insert(state.end(), {use[kFirstCell], use[kFirstOutput]});
  state = use.builder().repeat(lstm.length, state, [&](const Val& step, Vals next) {
    const Val gates = at_step(projected, step) + dot(next[kParts + 1], lstm.recurrent, {{1}, {0}});
    const auto gate = [&](std::string_view activation, int64_t place) {
      return apply(activation, {slice_axis(gates, 1, place * lstm.units, lstm.units)});
    };
    Vals now(kParts);
    now[kIn] = gate("logistic", 0);
    now[kForget] = gate("logistic", 1);
    now[kCandidate] = gate("tanh", 2);
    now[kOut] = gate("logistic", 3);
    now[kCell] = now[kForget] * next[kParts] + now[kIn] * now[kCandidate];
    now[kCellTanh] = apply("tanh", {now[kCell]});
    now[kOutput] = now[kOut] * now[kCellTanh];
    for (size_t part = 0; part < kParts; ++part)
      next[part] = dynamic_update(next[part], as_step(now[part]), 0, step);
    next[kParts] = now[kCell];
    next[kParts + 1] = now[kOutput];
    return next;
  });
  state.resize(kParts);
  return state;
}

Vals lower_backward(Use& use) {
  const Lstm lstm(use);
  Vals results = all_zeros(use);
  if (lstm.is_empty()) return results;
  const auto result = [&](Input input) -> Val& { return results[input - kX]; };
  Vals trace;
  for (size_t input = kTrace; input < use.input_count(); ++input) trace.push_back(use[input]);
  const Val first_cell = use[kFirstCell];

  // The state is the gradients of the cell, of the output, and of every step's gates.
  const auto step_back = [&](const Val& done, const Vals& state) -> Vals {
    const Val step = lstm.length - 1 - done;
    Vals now;
    for (const Val& part : trace) now.push_back(at_step(part, step));
    const auto sigmoid_slope = [&](Part part) { return now[part] * (1 - now[part]); };
    const auto tanh_slope = [&](Part part) { return 1 - now[part] * now[part]; };
    const Val last_cell = select(equal(step, 0), first_cell, at_step(trace[kCell], step - 1));
    const Val dh = now[kParts + 1] + state[1];
    const Val dc = dh * now[kOut] * tanh_slope(kCellTanh) + (now[kParts] + state[0]);
    const Val gates = concatenate(
        {dc * now[kCandidate] * sigmoid_slope(kIn), dc * last_cell * sigmoid_slope(kForget),
         dc * now[kIn] * tanh_slope(kCandidate), dh * now[kCellTanh] * sigmoid_slope(kOut)},
        1);
    return {dc * now[kForget], dot(gates, lstm.recurrent, {{1}, {1}}),
            dynamic_update(state[2], as_step(gates), 0, step)};
  };
  const Val no_gates =
      use.builder().full(DType::kFloat32, {lstm.steps, lstm.batch, 4 * lstm.units}, 0);
  const Vals state = use.builder().repeat(
      lstm.length, {result(kFirstCell), result(kFirstOutput), no_gates}, step_back);

  const Val& gates = state[2];
  const Val last_outputs =
      slice_axis(concatenate({as_step(use[kFirstOutput]), trace[kOutput]}, 0), 0, 0, lstm.steps);
  result(kX) = dot(gates, lstm.kernel, {{2}, {1}});
  result(kFirstCell) = state[0];
  result(kFirstOutput) = state[1];
  result(kWeights) = dot(concatenate({use[kX], last_outputs}, 2), gates, {{0, 1}, {0, 1}});
  result(kBias) = reduce(Reduction::kSum, gates, {0, 1});
  return results;
}

}  // namespace

void add_lstm_lowerings(Lowerings& table) {
  table.add("BlockLSTMV2", lower_forward);
  table.add("BlockLSTMGradV2", lower_backward);
}

}  // namespace hansa::xla
