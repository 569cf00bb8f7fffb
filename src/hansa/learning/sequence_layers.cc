// Embedding, the recurrent layers and attention.
#include <cmath>

#include "hansa/learning/layer_parts.h"
#include "hansa/learning/orthogonal.h"
#include "hansa/local/arithmetic.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::learning {
namespace {

using internal::check_size;
using internal::glorot_uniform;
using internal::orthogonal;
using internal::reshape_examples;
using internal::zero_weights;
using Weights = std::span<const Symbol>;

std::vector<Symbol> unstack(const Symbol& x, int axis) {
  const BuiltNode& node =
      x.graph().add("Unpack", {x}, {{"num", x.shape()[axis]}, {"axis", int64_t{axis}}});
  std::vector<Symbol> parts(node.outputs.size());
  for (int index = 0; index < std::ssize(parts); ++index)
    parts[index] = x.graph().output(node, index);
  return parts;
}

/// Batches are float32, so a fraction is the sign of a model that was given pixels for ids.
Symbol whole_numbers(const Symbol& x) {
  const Symbol nearest = round(x);
  return hansa::internal::only_if(
      abs(x - nearest) < 1e-3, cast(nearest, DType::kInt32),
      "an embedding needs whole numbers; put a rescaling layer before it if the data are scaled");
}

/// Zero, but one for the forget gate, which is the second of four.
Symbol lstm_bias(const GraphBuilder& graph, const Shape& shape) {
  const Symbol zero = zero_weights(graph, {shape[0] / 4});
  return reshape(stack({zero, zero + 1, zero, zero}), {-1});
}

/// The kernel and the recurrent kernel.
std::vector<WeightSpec> recurrent_kernels(const Shape& input, int64_t units, int64_t gates) {
  internal::check_sequence(input);
  std::vector<WeightSpec> specs = internal::kernel_and_bias({input[1], gates * units}, false);
  specs.push_back({"recurrent_kernel", {units, gates * units}, orthogonal});
  return specs;
}

Symbol zero_state(const Symbol& batch, int64_t units) {
  const Symbol examples = unstack(shape_of(batch), 0)[0];
  return broadcast_to(scalar_like(batch, 0),
                      stack({examples, scalar_like(examples, static_cast<double>(units))}));
}

/// A recurrent layer's result, from the outputs of its op, whose first axis is time.
Symbol chosen_outputs(const Symbol& outputs, int64_t steps, const RecurrentOptions& options) {
  if (options.return_sequences) return transpose(outputs, {1, 0, 2});
  return gather(outputs, outputs.graph().constant(Tensor::scalar(steps - 1)));
}

/// A kernel that is a matrix but for its heads, which is how Keras counts its inputs and outputs.
void add_projection(std::vector<WeightSpec>& specs, const std::string& name, const Shape& inputs,
                    const Shape& outputs, bool use_bias) {
  specs.push_back({name + ".kernel", inputs.concat(outputs),
                   [=](const GraphBuilder& graph, const Shape& shape) {
                     return reshape(glorot_uniform(graph, {inputs.elements(), outputs.elements()}),
                                    shape.to_vector());
                   }});
  if (use_bias) specs.push_back({name + ".bias", outputs, zero_weights});
}

/// Keeps each step's scores for itself and for earlier steps.
Symbol hide_future(const Symbol& scores, int64_t steps) {
  const Symbol one = scores.graph().constant(Tensor::scalar<int32_t>(1));
  const Symbol step = scores.graph().apply(
      "Range", {scalar_like(one, 0), scalar_like(one, static_cast<double>(steps)), one});
  return scores + cast(step > expand_dims(step, 1), scores.dtype()) * -1e9;
}

Symbol attend(const Symbol& batch, Weights weights, const AttentionOptions& options) {
  const auto project = [&](size_t index, const std::string& equation, const Symbol& x) {
    const Weights own = weights.subspan(options.use_bias ? 2 * index : index);
    const Symbol product = einsum(equation, {x, own[0]});
    return options.use_bias ? product + own[1] : product;
  };
  const auto heads = [&](size_t index) { return project(index, "btf,fhk->bthk", batch); };
  const Symbol query = heads(0) * (1 / std::sqrt(options.key_dim));
  Symbol scores = einsum("bthk,bshk->bhts", {query, heads(1)});
  if (options.use_causal_mask) scores = hide_future(scores, batch.shape()[1]);
  const Symbol shares = softmax(scores);
  return project(3, "bthk,hkf->btf", einsum("bhts,bshk->bthk", {shares, heads(2)}));
}

}  // namespace

LayerPtr embedding(int64_t input_dim, int64_t output_dim) {
  check_size("input_dim", input_dim);
  check_size("output_dim", output_dim);
  const WeightSpec table = {
      "embeddings", {input_dim, output_dim}, [](const GraphBuilder& graph, const Shape& shape) {
        return random_uniform(shape_constant(graph, shape)) * 0.1 - 0.05;
      }};
  return internal::make_layer(
      "embedding", [=](const Shape& /*input*/) { return std::vector{table}; },
      [](const Symbol& batch, Weights weights) {
        const Symbol ids = whole_numbers(batch);
        return batch.graph().apply("GatherV2", {weights[0], ids, scalar_like(ids, 0)});
      });
}

LayerPtr lstm(const RecurrentOptions& options) {
  check_size("units", options.units);
  const auto specs = [=](const Shape& input) {
    std::vector<WeightSpec> all = recurrent_kernels(input, options.units, 4);
    if (options.use_bias) all.push_back({"bias", {4 * options.units}, lstm_bias});
    return all;
  };
  return internal::make_layer("lstm", specs, [=](const Symbol& batch, Weights weights) {
    const GraphBuilder& graph = batch.graph();
    const int64_t steps = batch.shape()[1];
    const Symbol state = zero_state(batch, options.units);
    const Symbol peephole = zero_weights(graph, {options.units});
    const BuiltNode& node = graph.add(
        "BlockLSTMV2", {graph.constant(Tensor::scalar(steps)), transpose(batch, {1, 0, 2}), state,
                        state, concat({weights[0], weights[1]}), peephole, peephole, peephole,
                        options.use_bias ? weights[2] : zero_weights(graph, {4 * options.units})});
    return chosen_outputs(graph.output(node, 6), steps, options);
  });
}

LayerPtr gru(const RecurrentOptions& options) {
  check_size("units", options.units);
  const auto specs = [=](const Shape& input) {
    std::vector<WeightSpec> all = recurrent_kernels(input, options.units, 3);
    if (options.use_bias) all.push_back({"bias", {2, 3 * options.units}, zero_weights});
    return all;
  };
  return internal::make_layer("gru", specs, [=](const Symbol& batch, Weights weights) {
    const GraphBuilder& graph = batch.graph();
    const int64_t steps = batch.shape()[1], gates = 3 * options.units;
    const auto biases = unstack(options.use_bias ? weights[2] : zero_weights(graph, {2, gates}), 0);
    const Symbol rows = reshape_examples(transpose(batch, {1, 0, 2}), {batch.shape()[2]});
    const Symbol projected =
        reshape(bias_add(matmul(rows, weights[0]), biases[0]), {steps, -1, gates});
    const BuiltNode& node =
        graph.add("HansaGru", {projected, zero_state(batch, options.units), weights[1], biases[1]});
    return chosen_outputs(graph.output(node), steps, options);
  });
}

LayerPtr attention(const AttentionOptions& options) {
  check_size("num_heads", options.num_heads);
  check_size("key_dim", options.key_dim);
  const auto specs = [=](const Shape& input) {
    internal::check_sequence(input);
    const Shape heads = {options.num_heads, options.key_dim};
    std::vector<WeightSpec> all;
    for (const char* name : {"query", "key", "value"})
      add_projection(all, name, {input[1]}, heads, options.use_bias);
    add_projection(all, "attention_output", heads, {input[1]}, options.use_bias);
    return all;
  };
  return internal::make_layer("attention", specs, [=](const Symbol& batch, Weights weights) {
    return attend(batch, weights, options);
  });
}

}  // namespace hansa::learning
