#include "hansa/learning/layer_parts.h"

#include <cmath>
#include <map>

#include "hansa/ops/builtin.h"
#include "hansa/ops/math.h"

namespace hansa::learning::internal {
namespace {

constexpr int64_t kLargestSize = 1'000'000'000;

class PlainLayer : public Layer {
 public:
  PlainLayer(std::string kind, WeightRule weights, ApplyRule apply)
      : kind_(std::move(kind)), weights_(std::move(weights)), apply_(std::move(apply)) {}

  std::string kind() const override { return kind_; }
  std::vector<WeightSpec> weights(const Shape& input) const override {
    return weights_ ? weights_(input) : std::vector<WeightSpec>();
  }
  Symbol apply(const Symbol& batch, std::span<const Symbol> weights,
               bool /*training*/) const override {
    return apply_(batch, weights);
  }

 private:
  std::string kind_;
  WeightRule weights_;
  ApplyRule apply_;
};

/// Such as "dense" and "dense_1".
std::vector<std::string> names_of(const std::vector<LayerPtr>& layers) {
  std::map<std::string, int> seen;
  std::vector<std::string> names;
  for (const LayerPtr& layer : layers) {
    const int number = seen[layer->kind()]++;
    names.push_back(number == 0 ? layer->kind() : fmt::format("{}_{}", layer->kind(), number));
  }
  return names;
}

Symbol append(Stack& stack, const Layer& layer, const std::string& name, const Symbol& x) {
  std::vector<Symbol> own;
  for (WeightSpec& spec : layer.weights(x.shape().slice(1))) {
    check_tensor_size(DType::kFloat32, spec.shape);
    own.push_back(x.graph().placeholder({DType::kFloat32, spec.shape}));
    spec.name = fmt::format("{}.{}", name, spec.name);
    stack.weights.push_back(std::move(spec));
  }
  return layer.apply(x, own, false);
}

}  // namespace

void check_size(std::string_view name, int64_t size) {
  if (size < 1 || size > kLargestSize)
    throw ValueError("{} must be from 1 to {}, got {}", name, kLargestSize, size);
}

void check_extent(std::string_view name, Extent extent) {
  for (const int64_t size : extent) check_size(name, size);
}

void check_images(const Shape& input, std::string_view window_name, Extent window,
                  Padding padding) {
  if (input.rank() != 3) {
    throw ValueError(
        "it needs images of shape [height,width,channels], but its input has the shape {}; put it "
        "before any flatten layer",
        input);
  }
  if (padding == Padding::kValid && (window[0] > input[0] || window[1] > input[1])) {
    throw ValueError(
        "its {} of {}x{} is larger than its {}x{} input; make it smaller or use padding = \"same\"",
        window_name, window[0], window[1], input[0], input[1]);
  }
}

void check_features(const Shape& input) {
  if (input.is_scalar())
    throw ValueError("it needs examples with at least one axis; put a flatten layer before it");
}

void check_sequence(const Shape& input) {
  if (input.rank() != 2) {
    throw ValueError(
        "it needs sequences of shape [steps,features], but its input has the shape {}; put a "
        "reshape or an embedding layer before it, or set return_sequences in the one before",
        input);
  }
}

Symbol glorot_uniform(const GraphBuilder& graph, const Shape& shape) {
  const int64_t window = shape.slice(0, shape.rank() - 2).elements();
  const double limit = std::sqrt(6.0 / static_cast<double>(window * (shape[-2] + shape[-1])));
  return random_uniform(shape_constant(graph, shape)) * (2 * limit) - limit;
}

Symbol zero_weights(const GraphBuilder& graph, const Shape& shape) {
  return zeros(graph, {DType::kFloat32, shape});
}

std::vector<WeightSpec> kernel_and_bias(const Shape& kernel, bool use_bias) {
  std::vector<WeightSpec> specs = {{"kernel", kernel, glorot_uniform}};
  if (use_bias) specs.push_back({"bias", {kernel[-1]}, zero_weights});
  return specs;
}

Symbol add_bias_and_activate(Symbol x, std::span<const Symbol> weights, Activation activation) {
  if (weights.size() > 1) x = bias_add(x, weights[1]);
  switch (activation) {
    case Activation::kRelu:
      return relu(x);
    case Activation::kTanh:
      return tanh(x);
    case Activation::kSigmoid:
      return sigmoid(x);
    case Activation::kLinear:
      break;
  }
  return x;
}

Symbol reshape_examples(const Symbol& batch, const Shape& example) {
  return reshape(batch, Shape{kUnknown}.concat(example).to_vector());
}

LayerPtr make_layer(std::string kind, WeightRule weights, ApplyRule apply) {
  return std::make_shared<PlainLayer>(std::move(kind), std::move(weights), std::move(apply));
}

Stack::Stack(const Shape& example, std::vector<LayerPtr> all, std::string_view name)
    : layers(std::move(all)) {
  if (!example.is_static() || example.elements() == 0) {
    throw ValueError("an example's shape must be fully known and not empty, got {}", example);
  }
  // The layers' own ops work out the shapes, in a graph that is then thrown away.
  const GraphBuilder graph(builtin_ops());
  Symbol x = graph.placeholder({DType::kFloat32, Shape{kUnknown}.concat(example)});
  if (const auto null = std::ranges::find(layers, nullptr); null != layers.end())
    throw ValueError("{}[{}] is a null pointer", name, null - layers.begin());
  const std::vector<std::string> names = names_of(layers);
  for (size_t index = 0; index < layers.size(); ++index) {
    with_context([&] { return fmt::format("{}[{}] ({})", name, index, layers[index]->kind()); },
                 [&] { x = append(*this, *layers[index], names[index], x); });
  }
  output = x.shape().slice(1);
}

Symbol run_layers(const std::vector<LayerPtr>& layers, Symbol x, std::span<Symbol>& values,
                  bool training, const std::string& prefix, Taps& taps) {
  const std::vector<std::string> names = names_of(layers);
  for (size_t index = 0; index < layers.size(); ++index) {
    const Layer& layer = *layers[index];
    const std::span<Symbol> own = values.first(layer.weights(x.shape().slice(1)).size());
    const std::string name = prefix + names[index];
    if (const auto* block = dynamic_cast<const Block*>(&layer)) {
      x = block->run(x, own, training, name + ".", taps);
    } else {
      x = training ? layer.train(x, own) : layer.apply(x, own, false);
    }
    taps.push_back({name, x});
    values = values.subspan(own.size());
  }
  return x;
}

}  // namespace hansa::learning::internal
