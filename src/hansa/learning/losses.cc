#include "hansa/learning/losses.h"

#include <algorithm>
#include <cmath>

#include "hansa/local/arithmetic.h"
#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"

namespace hansa::learning {
namespace {

Symbol softplus(const Symbol& x) { return x.graph().apply("Softplus", {x}); }

/// No term cancels another, so a small loss is exact however large the logit.
Symbol binary_cross_entropy(const Compared& c) {
  return (1 - c.labels) * softplus(c.outputs) + c.labels * softplus(-c.outputs);
}

Symbol huber(const Compared& c) {
  const Symbol size = abs(c.errors);
  const Symbol curved = minimum(size, c.options.huber_delta);
  return curved * (size - 0.5 * curved);
}

Symbol flat(const Symbol& x) { return reshape(x, std::vector<int64_t>{-1}); }

/// `losses` has one element for each example or, in order, equally many.
Symbol weighted(const Symbol& losses, const Symbol* weights, int64_t per_example = 1) {
  if (weights == nullptr) return losses;
  const Symbol column = reshape(cast(*weights, DType::kFloat32), {-1, 1});
  return reshape(losses, {-1, per_example}) * column;
}

Scores score_classes(const LossDef& loss, const LossOptions& options, const Symbol& logits,
                     const Symbol& labels, const Symbol* weights) {
  const auto hits = [](const Symbol& rows, const Symbol& truth) {
    return reduce_sum(cast(equal(argmax(rows, 1, truth.dtype()), truth), DType::kInt32));
  };
  if (labels.shape().rank() == 1) {
    return {reduce_sum(weighted(loss.formula({logits, labels, {}, options}), weights)),
            hits(logits, labels), size_of(labels)};
  }
  const Symbol rows = reshape(logits, {-1, logits.shape()[-1]});
  const Symbol truth = flat(labels);
  const Symbol counts = truth >= 0;
  const Symbol losses = loss.formula({rows, maximum(truth, 0), {}, options});
  return {reduce_sum(weighted(where(counts, losses, scalar_like(losses, 0)), weights,
                              labels.shape().slice(1).elements())),
          hits(rows, truth), reduce_sum(cast(counts, DType::kInt32))};
}

Scores score_binary(const LossDef& loss, const LossOptions& options, const Symbol& outputs,
                    const Symbol& labels, const Symbol* weights) {
  const int64_t width = outputs.shape().slice(1).elements();
  const Symbol logits = reshape(outputs, {-1, width});
  const Symbol given = reshape(cast(labels, DType::kFloat32), {-1, width});
  const Symbol truth = hansa::internal::only_if(logical_and(given >= 0, given <= 1), given,
                                                loss.name + " needs labels from 0 to 1");
  const Symbol losses = reduce_mean(loss.formula({logits, truth, {}, options}), {1});
  const Symbol hits = reduce_sum(cast(equal(logits > 0, truth > 0.5), DType::kInt32));
  return {reduce_sum(weighted(losses, weights)),
          cast(hits, DType::kFloat64) / static_cast<double>(width), size_of(losses)};
}

Scores score_numbers(const LossDef& loss, const LossOptions& options, const Symbol& outputs,
                     const Symbol& labels, const Symbol* weights) {
  const int64_t width = outputs.shape().slice(1).elements();
  const Symbol targets = reshape(labels, {-1, width});
  const Symbol rows = reshape(outputs, {-1, width});
  const Symbol errors = rows - targets;
  const Symbol losses = reduce_mean(loss.formula({rows, targets, errors, options}), {1});
  return {reduce_sum(weighted(losses, weights)), reduce_sum(reduce_mean(abs(errors), {1})),
          size_of(losses)};
}

void check_classes(const Shape& output, const Type& labels) {
  const Shape target = labels.shape().slice(1);
  if (!is_integer(labels.dtype()))
    throw ValueError("the cross-entropy needs integer labels, but y is {}", labels);
  if (target.rank() == 0 && output.rank() != 1) {
    throw ValueError(
        "the last layer must give one logit per class, but gives the shape {}; put a flatten "
        "layer before the dense ones",
        output);
  }
  if (output.rank() != target.rank() + 1 || output.slice(0, target.rank()) != target) {
    throw ValueError(
        "an example has labels of shape {}, so the last layer must give logits for each, but "
        "gives the shape {}; {}",
        target, output,
        target.elements() == 1
            ? "give y the shape [?], with no further axis"
            : "set return_sequences on recurrent layers, or store a one-hot label as its class's "
              "number, or use binary_cross_entropy for several labels");
  }
}

/// One side may be flat, but two grids must be the same, and not only as large.
bool pairs_up(const Shape& output, const Shape& target) {
  std::vector<int64_t> sizes[] = {output.to_vector(), target.to_vector()};
  for (std::vector<int64_t>& each : sizes) std::erase(each, 1);
  return output.elements() == target.elements() &&
         (sizes[0].size() < 2 || sizes[1].size() < 2 || sizes[0] == sizes[1]);
}

}  // namespace

const std::vector<LossDef>& loss_defs() {
  static const std::vector<LossDef> all = {
      {Loss::kSoftmaxCrossEntropy, "softmax_cross_entropy", Labels::kClasses,
       [](const Compared& c) { return softmax_cross_entropy(c.outputs, c.labels); }},
      {Loss::kBinaryCrossEntropy, "binary_cross_entropy", Labels::kBinary, binary_cross_entropy},
      {Loss::kMeanSquaredError, "mean_squared_error", Labels::kNumbers,
       [](const Compared& c) { return square(c.errors); }},
      {Loss::kMeanAbsoluteError, "mean_absolute_error", Labels::kNumbers,
       [](const Compared& c) { return abs(c.errors); }},
      {Loss::kHuber, "huber", Labels::kNumbers, huber}};
  return all;
}

const LossDef& definition_of(Loss loss) {
  return *std::ranges::find(loss_defs(), loss, &LossDef::loss);
}

void check_loss(const LossDef& loss, const LossOptions& options, const Shape& output,
                const Type& labels) {
  if (!(options.huber_delta > 0) || std::isinf(options.huber_delta))
    throw ValueError("huber_delta must be a finite number above 0, got {}", options.huber_delta);
  if (loss.labels == Labels::kClasses) return check_classes(output, labels);
  const bool is_binary = loss.labels == Labels::kBinary;
  if (!is_binary && labels.dtype() != DType::kFloat32)
    throw ValueError("{} needs float32 targets, but y is {}", loss.name, labels);
  if (!is_real(labels.dtype()) && labels.dtype() != DType::kBool)
    throw ValueError("{} needs labels from 0 to 1, but y is {}", loss.name, labels);
  const Shape target = labels.shape().slice(1);
  if (pairs_up(output, target)) return;
  throw ValueError(
      "the last layer must give {} {}{} per example, since the loss is {} and y is {}, but gives "
      "the shape {}",
      target.elements(), is_binary ? "logit" : "number", target.elements() == 1 ? "" : "s",
      loss.name, labels, output);
}

Scores score(const LossDef& loss, const LossOptions& options, const Symbol& outputs,
             const Symbol& labels, const Symbol* weights) {
  const auto scorer = loss.labels == Labels::kClasses  ? score_classes
                      : loss.labels == Labels::kBinary ? score_binary
                                                       : score_numbers;
  return scorer(loss, options, outputs, labels, weights);
}

}  // namespace hansa::learning
