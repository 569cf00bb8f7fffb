#include "hansa/learning/sequential.h"

#include <algorithm>
#include <optional>

#include "hansa/learning/layer_parts.h"
#include "hansa/learning/model_parts.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"

namespace hansa::learning {
namespace {

using internal::Stack;

/// The places in a batch of `x`, `y` and any `w`.
struct Places {
  size_t x;
  size_t y;
  std::optional<size_t> w;
};

Places check_batch(const Type& batch) {
  const auto has_examples = [](const Field& field) {
    const Type& type = field.type;
    return type.is_tensor() && type.shape().rank() > 0 && type.shape().slice(1).is_static();
  };
  if (!batch.is_struct() || batch.size() < 2 || batch.size() > 3 ||
      !std::ranges::all_of(batch.fields(), has_examples)) {
    throw TypeError(
        "a batch must be two tensors, x and y, or three with the weights w, with examples of known "
        "shape, not {}",
        batch);
  }
  const auto [x, y] = features_and_labels(batch);
  if (batch.size() == 2) return {x, y};
  const size_t w = 3 - x - y;
  if (!is_real(batch[w].dtype()) || batch[w].shape().slice(1).elements() != 1)
    throw ValueError("w must be float32[?], a weight for each example, but is {}", batch[w]);
  return {x, y, w};
}

/// The stack keeps its weights layer by layer, and the model keeps the trainable ones first.
class Weights {
 public:
  explicit Weights(const std::vector<WeightSpec>& specs) : specs_(specs) {}

  Symbols split(const std::vector<Symbol>& values) const {
    std::vector<NamedSymbols> trainable;
    std::vector<NamedSymbols> others;
    for (size_t index = 0; index < specs_.size(); ++index)
      (specs_[index].trainable ? trainable : others).push_back({specs_[index].name, values[index]});
    return {{"trainable", Symbols::structure(trainable)},
            {"non_trainable", Symbols::structure(others)}};
  }

  std::vector<Symbol> join(const Symbols& weights) const {
    std::vector<Symbol> values;
    size_t taken[2] = {};
    for (const WeightSpec& spec : specs_) {
      const size_t group = spec.trainable ? 0 : 1;
      values.push_back(weights[group][taken[group]++]);
    }
    return values;
  }

 private:
  const std::vector<WeightSpec>& specs_;
};

Symbol outputs_of(const Stack& stack, const Symbol& x, std::span<Symbol> values, bool training,
                  internal::Taps& taps) {
  return internal::run_layers(stack.layers, cast(x, DType::kFloat32), values, training, "", taps);
}

}  // namespace

Shape output_shape(const Shape& example, const std::vector<LayerPtr>& layers) {
  return Stack(example, layers).output;
}

Model sequential_model(const Type& batch, std::vector<LayerPtr> layers, Loss loss,
                       const LossOptions& options) {
  const Places at = check_batch(batch);
  const auto stack = std::make_shared<const Stack>(batch[at.x].shape().slice(1), std::move(layers));
  if (stack->layers.empty()) throw ValueError("layers is empty; a model needs at least one");
  const auto last = [&] {
    return fmt::format("layers[{}] ({})", stack->layers.size() - 1, stack->layers.back()->kind());
  };
  with_context(last, [&] {
    check_loss(definition_of(loss), options, stack->output, batch[at.y]);
    if (stack->weights.empty())
      throw ValueError("no layer has weights, so there is nothing to train; add a dense layer");
  });

  Model model{.batch = batch};
  std::vector<Field> groups;
  for (const bool trainable : {true, false}) {
    std::vector<Field> fields;
    for (const WeightSpec& spec : stack->weights) {
      if (spec.trainable != trainable) continue;
      fields.push_back({spec.name, Type::tensor(DType::kFloat32, spec.shape)});
      model.weight_names.push_back(spec.name);
    }
    groups.push_back({trainable ? "trainable" : "non_trainable", Type::structure(fields)});
  }
  model.weights = Type::structure(std::move(groups));
  model.initial_weights = [stack](const GraphBuilder& graph) {
    std::vector<Symbol> values;
    for (const WeightSpec& spec : stack->weights)
      values.push_back(spec.initializer(graph, spec.shape));
    return Weights(stack->weights).split(values);
  };

  const char* other = definition_of(loss).metric();
  model.initial_totals = [other](const GraphBuilder& graph) {
    const Symbol zero = zeros(graph, {DType::kFloat64});
    return Symbols{{"loss", zero}, {other, zero}, {"examples", zeros(graph, {DType::kInt64})}};
  };
  model.forward = [=](const Symbols& weights, const Symbols& totals, const Symbols& examples,
                      bool training) {
    std::vector<Symbol> values = Weights(stack->weights).join(weights);
    internal::Taps taps;
    const Symbol outputs = outputs_of(*stack, examples[at.x], values, training, taps);
    const Symbol factors = at.w ? examples[*at.w].symbol() : Symbol();
    const Scores scores =
        score(definition_of(loss), options, outputs, examples[at.y], at.w ? &factors : nullptr);
    const Symbol count = cast(scores.examples, DType::kInt64);
    const Symbols sums = {{"loss", cast(scores.loss, DType::kFloat64)},
                          {other, cast(scores.metric, DType::kFloat64)},
                          {"examples", count}};
    return BatchOutput{.loss = divide_no_nan(scores.loss, cast(count, DType::kFloat32)),
                       .examples = count,
                       .totals = leafwise::add(totals, sums),
                       .non_trainable = Weights(stack->weights).split(values)["non_trainable"],
                       .outputs = outputs,
                       .taps = Symbols::structure(std::move(taps))};
  };
  model.finalize = [other](const Symbols& totals) {
    const Symbol count = cast(totals["examples"], DType::kFloat64);
    return Symbols{{"loss", totals["loss"] / count},
                   {other, totals[other] / count},
                   {"examples", totals["examples"]}};
  };
  model.predict = [stack](const Symbols& weights, const Symbols& features) -> Symbols {
    std::vector<Symbol> values = Weights(stack->weights).join(weights);
    internal::Taps unused;
    return outputs_of(*stack, features, values, false, unused);
  };
  return model;
}

Model sequential_classifier(const Shape& example, std::vector<LayerPtr> layers) {
  return sequential_model(
      Type::structure({{"x", Type::tensor(DType::kFloat32, Shape{kUnknown}.concat(example))},
                       {"y", Type::tensor(DType::kInt32, {kUnknown})}}),
      std::move(layers), Loss::kSoftmaxCrossEntropy);
}

}  // namespace hansa::learning
