// A model so small that a round can be followed by hand.
#pragma once

#include <vector>

#include "hansa/hansa.h"
#include "hansa/local/leafwise.h"

namespace hansa::test {

/// Half the squared error pulls `w + b` towards the mean of a batch. Without `bias`, there is no
/// `b`.
inline learning::Model mean_model(bool bias = false) {
  learning::Model model{.weight_names = {"w"}, .batch = Type::tensor(DType::kFloat32, {kUnknown})};
  std::vector<Field> fields = {{"w", DType::kFloat32}};
  if (bias) {
    fields.push_back({"b", DType::kFloat32});
    model.weight_names.emplace_back("b");
  }
  model.weights =
      Type::structure({{"trainable", Type::structure(fields)}, {"non_trainable", Type()}});
  model.initial_weights = [type = model.weights](const GraphBuilder& graph) {
    return leafwise::zeros(graph, type);
  };
  model.initial_totals = [](const GraphBuilder& graph) {
    return leafwise::zeros(
        graph, Type::structure({{"loss", DType::kFloat32}, {"examples", DType::kInt32}}));
  };
  model.forward = [bias](const Symbols& weights, const Symbols& totals, const Symbols& batch,
                         bool) {
    const Symbols& own = weights["trainable"];
    const Symbol losses = 0.5 * square((bias ? own["w"] + own["b"] : own["w"].symbol()) - batch);
    return learning::BatchOutput{
        reduce_mean(losses), size_of(batch),
        leafwise::add(totals, {{"loss", reduce_sum(losses)}, {"examples", size_of(batch)}})};
  };
  model.finalize = [](const Symbols& totals) {
    return leafwise::with_field(totals, "loss",
                                totals["loss"] / cast(totals["examples"], DType::kFloat32));
  };
  return model;
}

/// Clients of batches of numbers.
inline Value cohort(const std::vector<std::vector<std::vector<float>>>& clients) {
  std::vector<Value> members;
  for (const auto& batches : clients) {
    std::vector<Value> elements;
    for (const std::vector<float>& batch : batches) elements.emplace_back(Tensor::vector(batch));
    members.push_back(Value::sequence(elements, Type::tensor(DType::kFloat32, {kUnknown})));
  }
  return Value::clients(members);
}

inline float weight(const Value& state, std::string_view name = "w") {
  return state["global_model_weights"]["trainable"][name].item<float>();
}

}  // namespace hansa::test
