#include "hansa/learning/class_weights.h"

#include "hansa/local/arithmetic.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::learning {
namespace {

Symbol weights_of(const Symbol& labels, const std::vector<float>& weights,
                  std::optional<int64_t> ignored) {
  const auto last = static_cast<double>(weights.size() - 1);
  Symbol fits = logical_and(equal(floor(labels), labels), labels <= last);
  if (ignored) fits = logical_or(fits, equal(labels, static_cast<double>(*ignored)));
  const Symbol classes = hansa::internal::only_if(
      fits, cast(minimum(maximum(labels, 0), last), DType::kInt32),
      fmt::format("with class weights, each label must be a whole number from 0 to {}", last));
  return gather(labels.graph().constant(Tensor::of<float>({std::ssize(weights)}, weights)),
                classes);
}

}  // namespace

Type with_weight_field(const Type& batch) {
  if (batch.size() > 2) return batch;
  return Type::structure(
      {batch.fields()[0], batch.fields()[1], {"w", Type::tensor(DType::kFloat32, {kUnknown})}});
}

Model with_class_weights(const Model& model, const Type& batch, const std::vector<float>& weights) {
  Model weighted = model;
  weighted.batch = batch;
  weighted.forward = [=](const Symbols& values, const Symbols& totals, const Symbols& examples,
                         bool training) {
    const Symbol labels = reshape(cast(examples[1], DType::kFloat64), std::vector<int64_t>{-1});
    Symbol each =
        examples.size() > 2 ? examples[2].symbol() : ones_like(cast(labels, DType::kFloat32));
    if (training) each = each * weights_of(labels, weights, model.ignored_label);
    return model.forward(values, totals, {{"x", examples[0]}, {"y", examples[1]}, {"w", each}},
                         training);
  };
  return weighted;
}

}  // namespace hansa::learning
