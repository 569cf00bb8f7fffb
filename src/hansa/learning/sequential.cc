#include "hansa/learning/sequential.h"

#include "hansa/learning/layer_parts.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"

namespace hansa::learning {
namespace {

using internal::Stack;

/// Sums over a batch's examples.
struct Scores {
  Symbol loss;
  /// A count is an int32, since a float32 stops counting at 2^24.
  Symbol other;
  /// An int32.
  Symbol examples;
};

Scores score_classes(const Symbol& logits, const Symbol& labels) {
  const auto hits = [](const Symbol& rows, const Symbol& truth) {
    return reduce_sum(cast(equal(argmax(rows, 1, truth.dtype()), truth), DType::kInt32));
  };
  if (labels.shape().rank() == 1) {
    return {reduce_sum(softmax_cross_entropy(logits, labels)), hits(logits, labels),
            size_of(labels)};
  }
  const Symbol rows = reshape(logits, {-1, logits.shape()[-1]});
  const Symbol truth = reshape(labels, std::vector<int64_t>{-1});
  const Symbol counts = truth >= 0;
  const Symbol losses = softmax_cross_entropy(rows, maximum(truth, 0));
  return {reduce_sum(where(counts, losses, scalar_like(losses, 0))), hits(rows, truth),
          reduce_sum(cast(counts, DType::kInt32))};
}

Scores score_numbers(const Symbol& outputs, const Symbol& targets) {
  const int64_t width = outputs.shape().slice(1).elements();
  const Symbol errors = reshape(outputs, {-1, width}) - reshape(targets, {-1, width});
  const Symbol losses = reduce_mean(square(errors), {1});
  return {reduce_sum(losses), reduce_sum(reduce_mean(abs(errors), {1})), size_of(losses)};
}

void check_output(const Shape& output, const Type& targets, Loss loss) {
  const Shape target = targets.shape().slice(1);
  if (loss == Loss::kMeanSquaredError) {
    if (targets.dtype() != DType::kFloat32)
      throw ValueError("the mean squared error needs float32 targets, but they are {}", targets);
    if (output.elements() == target.elements()) return;
    throw ValueError("the last layer must give {} number per example, but gives the shape {}",
                     target.elements(), output);
  }
  if (!is_integer(targets.dtype()))
    throw ValueError("the cross-entropy needs integer labels, but they are {}", targets);
  if (target.rank() == 0 && output.rank() != 1) {
    throw ValueError(
        "the last layer must give one logit per class, but gives the shape {}; put a flatten "
        "layer before the dense ones",
        output);
  }
  if (output.rank() != target.rank() + 1 || output.slice(0, target.rank()) != target) {
    throw ValueError(
        "an example has labels of shape {}, so the last layer must give logits for each, but "
        "gives the shape {}; set return_sequences on recurrent layers",
        target, output);
  }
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

}  // namespace

Shape output_shape(const Shape& example, const std::vector<LayerPtr>& layers) {
  return Stack(example, layers).output;
}

Model sequential_model(const Type& batch, std::vector<LayerPtr> layers, Loss loss) {
  if (!batch.is_struct() || batch.size() != 2 || !batch[0].is_tensor() || !batch[1].is_tensor() ||
      batch[0].shape().rank() < 1 || batch[1].shape().rank() < 1 ||
      !batch[0].shape().slice(1).is_static() || !batch[1].shape().slice(1).is_static()) {
    throw TypeError("a batch must be two tensors, x and y, with examples of known shape, not {}",
                    batch);
  }
  const auto stack = std::make_shared<const Stack>(batch[0].shape().slice(1), std::move(layers));
  if (stack->layers.empty()) throw ValueError("layers is empty; a model needs at least one");
  const auto last = [&] {
    return fmt::format("layers[{}] ({})", stack->layers.size() - 1, stack->layers.back()->kind());
  };
  with_context(last, [&] {
    check_output(stack->output, batch[1], loss);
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

  const bool classifies = loss == Loss::kSoftmaxCrossEntropy;
  const char* other = classifies ? "accuracy" : "mean_absolute_error";
  model.initial_totals = [other](const GraphBuilder& graph) {
    const Symbol zero = zeros(graph, {DType::kFloat64});
    return Symbols{{"loss", zero}, {other, zero}, {"examples", zeros(graph, {DType::kInt64})}};
  };
  model.forward = [=](const Symbols& weights, const Symbols& totals, const Symbols& examples,
                      bool training) {
    std::vector<Symbol> values = Weights(stack->weights).join(weights);
    const Symbol outputs = stack->apply(cast(examples[0], DType::kFloat32), values, training);
    const Scores scores = (classifies ? score_classes : score_numbers)(outputs, examples[1]);
    const Symbol count = cast(scores.examples, DType::kInt64);
    const Symbols sums = {{"loss", cast(scores.loss, DType::kFloat64)},
                          {other, cast(scores.other, DType::kFloat64)},
                          {"examples", count}};
    return BatchOutput{divide_no_nan(scores.loss, cast(count, DType::kFloat32)), count,
                       leafwise::add(totals, sums),
                       Weights(stack->weights).split(values)["non_trainable"]};
  };
  model.finalize = [other](const Symbols& totals) {
    const Symbol count = cast(totals["examples"], DType::kFloat64);
    return Symbols{{"loss", totals["loss"] / count},
                   {other, totals[other] / count},
                   {"examples", totals["examples"]}};
  };
  model.predict = [stack](const Symbols& weights, const Symbols& features) -> Symbols {
    std::vector<Symbol> values = Weights(stack->weights).join(weights);
    return stack->apply(cast(features, DType::kFloat32), values, false);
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
