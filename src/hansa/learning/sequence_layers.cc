// Embedding, the recurrent layers and attention.
#include <cmath>
#include <numbers>

#include "hansa/learning/layer_parts.h"
#include "hansa/local/arithmetic.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::learning {
namespace {

using internal::check_size;
using internal::glorot_uniform;
using internal::reshape_examples;
using internal::zero_weights;
using Weights = std::span<const Symbol>;

/// A GRU is unrolled, with some dozens of nodes for each step.
constexpr int64_t kMostSteps = 4096;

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

/// A uniformly drawn matrix with orthonormal rows: the polar factor of a wide normal one, by the
/// Newton-Schulz iteration. Each step multiplies a small singular value by 1.5, and none exceeds 1.
Symbol orthogonal(const GraphBuilder& graph, const Shape& shape) {
  // Box and Muller's transform, whose scale does not matter here.
  const Symbol sizes = shape_constant(graph, shape);
  const Symbol radius = sqrt(-log(1 - random_uniform(sizes)));
  Symbol x = radius * graph.apply("Cos", {random_uniform(sizes) * std::numbers::pi});
  x = x * rsqrt(reduce_sum(square(x)));
  for (int step = 0; step < 24; ++step) x = 1.5 * x - 0.5 * matmul(matmul(x, x, false, true), x);
  return x;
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

/// Gives the next output from one step's share of the gates, and from the last output.
using Cell = std::function<Symbol(const Symbol& projected, const Symbol& output)>;

/// Projects every step in one product, and then runs the cell on each.
Symbol unroll(const Symbol& batch, const Symbol& kernel, const Symbol& bias,
              const RecurrentOptions& options, const Cell& cell) {
  const Symbol rows = reshape_examples(transpose(batch, {1, 0, 2}), {batch.shape()[2]});
  const Symbol projected =
      bias.is_valid() ? bias_add(matmul(rows, kernel), bias) : matmul(rows, kernel);
  std::vector<Symbol> steps =
      unstack(reshape(projected, {batch.shape()[1], -1, kernel.shape()[1]}), 0);
  Symbol output = zero_state(batch, options.units);
  for (Symbol& step : steps) step = output = cell(step, output);
  return options.return_sequences ? stack(steps, 1) : output;
}

std::vector<Symbol> split_gates(const Symbol& x, int64_t units) {
  return unstack(reshape_examples(x, {x.shape()[1] / units, units}), 1);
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
    const Symbol outputs = graph.output(node, 6);
    if (options.return_sequences) return transpose(outputs, {1, 0, 2});
    return gather(outputs, graph.constant(Tensor::scalar(steps - 1)));
  });
}

LayerPtr gru(const RecurrentOptions& options) {
  check_size("units", options.units);
  const auto specs = [=](const Shape& input) {
    std::vector<WeightSpec> all = recurrent_kernels(input, options.units, 3);
    if (input[0] > kMostSteps)
      throw ValueError("it takes at most {} steps, but its input has the shape {}", kMostSteps,
                       input);
    if (options.use_bias) all.push_back({"bias", {2, 3 * options.units}, zero_weights});
    return all;
  };
  return internal::make_layer("gru", specs, [=](const Symbol& batch, Weights weights) {
    const auto biases = options.use_bias ? unstack(weights[2], 0) : std::vector<Symbol>(2);
    const auto cell = [&](const Symbol& projected, const Symbol& output) {
      const Symbol product = matmul(output, weights[1]);
      // The gates are update, reset and candidate.
      const auto fresh = split_gates(projected, options.units);
      const auto old =
          split_gates(options.use_bias ? bias_add(product, biases[1]) : product, options.units);
      const Symbol candidate = tanh(fresh[2] + sigmoid(fresh[1] + old[1]) * old[2]);
      return candidate + sigmoid(fresh[0] + old[0]) * (output - candidate);
    };
    return unroll(batch, weights[0], biases[0], options, cell);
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
