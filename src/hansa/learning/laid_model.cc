#include "hansa/learning/laid_model.h"

#include <algorithm>

#include "hansa/language/computation.h"
#include "hansa/local/leafwise.h"

namespace hansa::learning {
namespace {

Symbols laid_trainable(const Model& model, const Symbols& trainable) {
  std::vector<Symbol> leaves = trainable.leaves();
  for (size_t index = 0; index < model.layouts.size(); ++index)
    leaves.at(index) = laid_out(leaves.at(index), model.layouts[index]);
  return trainable.with_leaves(leaves);
}

}  // namespace

bool has_layouts(const Model& model) {
  return !std::ranges::all_of(model.layouts, &Layout::is_plain);
}

Symbols laid_weights(const Model& model, const Symbols& weights) {
  return leafwise::with_field(weights, "trainable", laid_trainable(model, weights["trainable"]));
}

Symbols shown_weights(const Model& model, const Symbols& laid) {
  std::vector<Symbol> leaves = laid["trainable"].leaves();
  const std::vector<Type> own = model.weights["trainable"].leaves();
  for (size_t index = 0; index < model.layouts.size(); ++index)
    leaves.at(index) = as_shown(leaves.at(index), model.layouts[index], own[index].shape());
  return leafwise::with_field(laid, "trainable", laid["trainable"].with_leaves(leaves));
}

Model laid_model(const Model& model) {
  if (!has_layouts(model)) return model;
  const auto lay = [&](const Symbols& weights) { return laid_weights(model, weights); };
  Model laid = model;
  laid.layouts.clear();
  laid.weights = local_computation(model.weights, lay).type().result();
  laid.initial_weights = [=](const GraphBuilder& graph) {
    return laid_weights(model, model.initial_weights(graph));
  };
  laid.forward = [=](const Symbols& weights, const Symbols& totals, const Symbols& batch,
                     bool training) {
    BatchOutput output = model.forward(shown_weights(model, weights), totals, batch, training);
    for (std::optional<Symbols>* part : {&output.gradients, &output.trainable}) {
      if (*part) *part = laid_trainable(model, **part);
    }
    return output;
  };
  if (model.predict) {
    laid.predict = [=](const Symbols& weights, const Symbols& features) {
      return model.predict(shown_weights(model, weights), features);
    };
  }
  for (auto& entry : laid.constraints) {
    const size_t index = constrained_index(model, entry.first);
    entry.second = [own = entry.second, layout = model.layouts[index],
                    shape = model.weights["trainable"].leaves()[index].shape()](const Symbol& x) {
      return laid_out(own(as_shown(x, layout, shape)), layout);
    };
  }
  return laid;
}

}  // namespace hansa::learning
