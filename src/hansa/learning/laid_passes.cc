#include "hansa/learning/laid_passes.h"

#include "hansa/language/federated.h"
#include "hansa/learning/laid_model.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/builtin.h"

namespace hansa::learning::internal {
namespace {

/// The places among the trainable tensors of those that are `trained`.
std::vector<size_t> places_of(const Model& model, const Subset& trained) {
  std::vector<size_t> places;
  for (size_t index = 0; index < model.layouts.size(); ++index) {
    if (trained.has(index)) places.push_back(index);
  }
  return places;
}

Subset alike(const Model& laid, const Subset& trained) {
  std::vector<bool> chosen(laid.weights["trainable"].leaf_count());
  for (size_t index = 0; index < chosen.size(); ++index) chosen[index] = trained.has(index);
  return {laid.weights["trainable"], std::move(chosen)};
}

/// Applies `change` to each tensor of an elementwise optimizer's state that goes with a weight, and
/// tells it that weight's place.
Symbols map_slots(const Symbols& state, const Model& model, const Optimizer& optimizer,
                  const Subset& trained,
                  const std::function<Symbol(const Symbol& slot, size_t place)>& change) {
  // Where each weight has its place in its shape, so has each of its slots.
  const std::vector<Type> weights = trained.type().leaves();
  std::vector<Symbol> marked;
  const GraphBuilder scratch(builtin_ops());
  for (const size_t place : places_of(model, trained)) {
    marked.push_back(scratch.placeholder(
        {weights[marked.size()].dtype(), {1, 1, static_cast<int64_t>(place) + 1}}));
  }
  const Type marks = Symbols::from_leaves(marked, trained.type()).type();
  const std::vector<Symbol> first = optimizer.initial_state(scratch, marks).leaves();
  std::vector<Symbol> leaves = state.leaves();
  for (size_t index = 0; index < leaves.size(); ++index) {
    const Shape& shape = first.at(index).shape();
    if (shape.rank() == 3) leaves[index] = change(leaves[index], shape[2] - 1);
  }
  return state.with_leaves(leaves);
}

/// `pass` is `(<W,B*> -> R)` for the model's `laid_model`, and the result is that for the model.
Computation after_laying(const Model& model, const Computation& pass, const char* name,
                         const std::function<Traced(const Traced&)>& finish = std::identity()) {
  const Computation lay = local_computation(
      model.weights, [&](const Symbols& weights) { return laid_weights(model, weights); });
  return federated_computation(
      Type::tuple({model.weights, Type::sequence(model.batch)}),
      [&](const Traced& weights, const Traced& batches) {
        return finish(pass(lay(weights), batches));
      },
      name);
}

}  // namespace

Type state_type_of(const Optimizer& optimizer, const Type& weights) {
  const auto first = [&](const GraphBuilder& graph) {
    return optimizer.initial_state(graph, weights);
  };
  return local_computation(first).type().result();
}

Computation laid_training_pass(const Model& model, const Optimizer& optimizer,
                               const Subset& trained) {
  const Model laid = laid_model(model);
  const Computation inner = training_pass(laid, optimizer, alike(laid, trained));
  const Type state = state_type_of(optimizer, trained.type());
  const auto lay = [&](const Symbols& weights, const Symbols& slots) {
    return Symbols::tuple(
        {laid_weights(model, weights),
         map_slots(slots, model, optimizer, trained, [&](const Symbol& slot, size_t place) {
           return laid_out(slot, model.layouts[place]);
         })});
  };
  const std::vector<Type> own = model.weights["trainable"].leaves();
  const auto show = [&](const Symbols& last) {
    return leafwise::with_field(
        leafwise::with_field(last, "weights", shown_weights(model, last["weights"])), "optimizer",
        map_slots(last["optimizer"], model, optimizer, trained,
                  [&](const Symbol& slot, size_t place) {
                    return as_shown(slot, model.layouts[place], own[place].shape());
                  }));
  };
  const Computation begin = local_computation(Type::tuple({model.weights, state}), lay);
  const Computation end = local_computation(inner.type().result(), show);
  const auto pass = [&](const Traced& weights, const Traced& slots, const Traced& batches) {
    const Traced first = begin(weights, slots);
    return end(inner(first[0], first[1], batches));
  };
  return federated_computation(Type::tuple({model.weights, state, Type::sequence(model.batch)}),
                               pass, "train");
}

Computation laid_gradient_pass(const Model& model, const Subset& trained) {
  const Model laid = laid_model(model);
  const Computation inner = gradient_pass(laid, alike(laid, trained));
  const std::vector<size_t> places = places_of(model, trained);
  const std::vector<Type> own = trained.type().leaves();
  const Computation end = local_computation(inner.type().result(), [&](const Symbols& last) {
    std::vector<Symbol> leaves = last["gradients"].leaves();
    for (size_t index = 0; index < leaves.size(); ++index)
      leaves[index] = as_shown(leaves[index], model.layouts[places[index]], own[index].shape());
    return leafwise::with_field(last, "gradients", last["gradients"].with_leaves(leaves));
  });
  return after_laying(model, inner, "gradient", [&](const Traced& last) { return end(last); });
}

Computation laid_evaluation_pass(const Model& model) {
  return after_laying(model, evaluation_pass(laid_model(model)), "evaluate");
}

}  // namespace hansa::learning::internal
