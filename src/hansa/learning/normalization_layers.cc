#include "hansa/learning/layer_parts.h"
#include "hansa/ops/math.h"

namespace hansa::learning {
namespace {

using internal::reshape_examples;
using internal::zero_weights;

void check_epsilon(double epsilon) {
  if (!(epsilon >= 1e-30 && epsilon <= 1e30))
    throw ValueError("epsilon must be from 1e-30 to 1e30, got {}", epsilon);
}

Symbol one_weights(const GraphBuilder& graph, const Shape& shape) {
  return zero_weights(graph, shape) + 1;
}

std::vector<WeightSpec> gamma_and_beta(const Shape& input) {
  internal::check_features(input);
  return {{"gamma", {input[-1]}, one_weights}, {"beta", {input[-1]}, zero_weights}};
}

/// The ops take images. Those that already are stay so, which lets the engine fuse their
/// neighbours.
Symbol as_images(const Symbol& batch) {
  const Shape example = batch.shape().slice(1);
  if (example.rank() == 3) return batch;
  return reshape_examples(batch, {example.elements() / example[-1], 1, example[-1]});
}

class BatchNorm : public Layer {
 public:
  BatchNorm(double momentum, double epsilon) : momentum_(momentum), epsilon_(epsilon) {}

  std::string kind() const override { return "batch_norm"; }

  std::vector<WeightSpec> weights(const Shape& input) const override {
    std::vector<WeightSpec> specs = gamma_and_beta(input);
    specs.push_back({"moving_mean", {input[-1]}, zero_weights, false});
    specs.push_back({"moving_variance", {input[-1]}, one_weights, false});
    return specs;
  }

  Symbol apply(const Symbol& batch, std::span<const Symbol> weights, bool training) const override {
    return fuse(batch, weights, training)[0];
  }

  Symbol train(const Symbol& batch, std::span<Symbol> weights) const override {
    const auto [result, mean, corrected] = fuse(batch, weights, true);
    // The op applies Bessel's correction to the variance, which Keras does not.
    const Symbol count =
        cast(size_of(batch), DType::kFloat32) / static_cast<double>(batch.shape()[-1]);
    const auto move = [&](Symbol& average, const Symbol& target) {
      average = where(count > 0, average * momentum_ + target * (1 - momentum_), average);
    };
    move(weights[2], mean);
    move(weights[3], corrected * (1 - 1 / count));
    return result;
  }

 private:
  /// The result, and the batch's mean and variance.
  std::array<Symbol, 3> fuse(const Symbol& batch, std::span<const Symbol> weights,
                             bool training) const {
    const GraphBuilder& graph = batch.graph();
    const BuiltNode& node = graph.add(
        "FusedBatchNormV3", {as_images(batch), weights[0], weights[1], weights[2], weights[3]},
        {{"epsilon", static_cast<float>(epsilon_)}, {"is_training", training}});
    return {reshape_examples(graph.output(node), batch.shape().slice(1)), graph.output(node, 1),
            graph.output(node, 2)};
  }

  double momentum_;
  double epsilon_;
};

}  // namespace

LayerPtr layer_norm(double epsilon) {
  check_epsilon(epsilon);
  return internal::make_layer(
      "layer_norm", gamma_and_beta, [=](const Symbol& batch, std::span<const Symbol> weights) {
        const Symbol centered = batch - reduce_mean(batch, {-1}, true);
        const Symbol variance = reduce_mean(square(centered), {-1}, true);
        return bias_add(centered * rsqrt(variance + epsilon) * weights[0], weights[1]);
      });
}

LayerPtr group_norm(int64_t groups, double epsilon) {
  internal::check_size("groups", groups);
  check_epsilon(epsilon);
  const auto weights = [=](const Shape& input) {
    std::vector<WeightSpec> specs = gamma_and_beta(input);
    if (input[-1] % groups != 0) {
      throw ValueError("its {} groups do not divide its {} channels; set groups to a divisor",
                       groups, input[-1]);
    }
    return specs;
  };
  const auto apply = [=](const Symbol& batch, std::span<const Symbol> values) {
    const Symbol normal =
        batch.graph().apply("HansaGroupNormalize", {as_images(batch), values[0], values[1]},
                            {{"groups", groups}, {"epsilon", static_cast<float>(epsilon)}});
    return reshape_examples(normal, batch.shape().slice(1));
  };
  return internal::make_layer("group_norm", weights, apply);
}

LayerPtr batch_norm(double momentum, double epsilon) {
  if (!(momentum >= 0 && momentum <= 1))
    throw ValueError("momentum must be from 0 to 1, got {}", momentum);
  check_epsilon(epsilon);
  return std::make_shared<BatchNorm>(momentum, epsilon);
}

}  // namespace hansa::learning
