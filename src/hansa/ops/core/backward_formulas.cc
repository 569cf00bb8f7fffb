#include "hansa/ops/core/backward_formulas.h"

#include "hansa/autodiff/backpropagation.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/core/recurrence.h"
#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"

namespace hansa::internal {
namespace {

using Symbols = std::vector<Symbol>;

Symbols batch_norm_backward(const Attrs& attrs, const Symbols& inputs) {
  const auto& format = get_attr<std::string>(attrs, "data_format");
  const Symbol grad = cast(inputs[0], DType::kFloat32);
  const Symbol x = cast(inputs[1], DType::kFloat32);
  const int rank = x.shape().has_rank() ? x.shape().rank() : static_cast<int>(format.size());
  const int channel = format[1] == 'C' ? 1 : rank - 1;
  std::vector<int32_t> others;
  std::vector<int64_t> sizes(rank, 1);
  sizes[channel] = -1;
  for (int axis = 0; axis < rank; ++axis) {
    if (axis != channel) others.push_back(axis);
  }
  const auto mean = [&](const Symbol& values) { return reduce_mean(values, others, true); };
  const auto given = [&](size_t input) { return stop_gradient(reshape(inputs[input], sizes)); };

  const bool training = get_attr<bool>(attrs, "is_training");
  const Symbol centred = x - (training ? mean(x) : given(3));
  const Symbol variance = training ? mean(square(centred)) : given(4);
  const Symbol precision = rsqrt(variance + get_attr<float>(attrs, "epsilon"));
  const Symbol normal = centred * precision;
  const Symbol direct = training ? grad - mean(grad) - normal * mean(grad * normal) : grad;
  return {cast(direct * precision * reshape(inputs[2], sizes), inputs[1].dtype()),
          reduce_sum(grad * normal, others), reduce_sum(grad, others)};
}

/// The cells and the outputs of BlockLSTMV2, for its inputs.
Symbols lstm_forward(const Symbols& inputs) {
  const auto step = [](const Symbols& arguments) -> Symbols {
    enum : size_t { kInput, kWeights, kBias, kCell, kOutput };
    const Symbol both = concat({arguments[kInput], arguments[kOutput]}, 1);
    const Symbols gate =
        split_gates(bias_add(matmul(both, arguments[kWeights]), arguments[kBias]), 4);
    const Symbol cell = sigmoid(gate[0]) * tanh(gate[2]) + sigmoid(gate[1]) * arguments[kCell];
    const Symbol output = sigmoid(gate[3]) * tanh(cell);
    return {cell, output, cell, output};
  };
  const Symbols all = recur({.sequences = {inputs[1]},
                             .weights = {inputs[4], inputs[8]},
                             .state = {inputs[2], inputs[3]},
                             .results = 2,
                             .length = cast(inputs[0], DType::kInt32)},
                            step);
  return {all[2], all[3]};
}

Symbols lstm_backward(const Symbols& inputs) {
  constexpr size_t kForwardInputs = 9;
  std::vector<bool> wanted(kForwardInputs, true);
  wanted[0] = false;
  const std::span<const Symbol> all(inputs);
  const Symbols grads = pull_back(lstm_forward, all.first(kForwardInputs), wanted, all.last(2));
  // The peepholes get none.
  Symbols outputs;
  for (size_t input = 1; input < kForwardInputs; ++input)
    outputs.push_back(grads[input].is_valid() ? grads[input] : zeros_like(inputs[input]));
  return outputs;
}

}  // namespace

Symbols batch_norm_grad_gradient(const GradientContext& context) {
  return gradient_as(
      [&](const Symbols& inputs) { return batch_norm_backward(context.attrs, inputs); }, context);
}

Symbols lstm_grad_gradient(const GradientContext& context) {
  return gradient_as(lstm_backward, context);
}

}  // namespace hansa::internal
