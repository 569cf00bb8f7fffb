#include "hansa/learning/local_passes.h"

#include "hansa/language/federated.h"
#include "hansa/learning/constraints.h"
#include "hansa/learning/laid_model.h"
#include "hansa/learning/laid_passes.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"

namespace hansa::learning {
namespace {

Symbols gradients_of(const BatchOutput& output, const Symbols& weights, const Subset& trained) {
  return output.gradients ? trained.of(*output.gradients)
                          : gradients(output.loss, trained.of(weights["trainable"]));
}

/// `( -> <totals,examples>)`
Computation empty_counts(const Model& model) {
  return local_computation([&](const GraphBuilder& graph) {
    return Symbols{{"totals", model.initial_totals(graph)},
                   {"examples", zeros(graph, {DType::kInt64})}};
  });
}

/// Folds `step`, which is `(<W,S,B> -> S)`, over the batches, with the same weights each time.
Traced fold_with(const Traced& weights, const Traced& batches, const Traced& first,
                 const Computation& step) {
  const Type& parameter = *step.type().parameter();
  const auto bound = [&](const Traced& now, const Traced& batch) {
    return step(weights, now, batch);
  };
  return sequence_reduce(batches, first,
                         federated_computation(Type::tuple({parameter[1], parameter[2]}), bound));
}

}  // namespace

Computation training_pass(const Model& model, const Optimizer& optimizer, const Subset& trained) {
  if (has_layouts(model) && optimizer.is_elementwise)
    return internal::laid_training_pass(model, optimizer, trained);
  const Type state_type = internal::state_type_of(optimizer, trained.type());
  const Computation counts = empty_counts(model);
  const Type progress = Type::structure({{"weights", model.weights},
                                         {"optimizer", state_type},
                                         {"totals", counts.type().result()["totals"]},
                                         {"examples", DType::kInt64}});
  const Optimizer constrained = with_constraints(optimizer, model, trained);
  const auto one_batch = [&](const Symbols& now, const Symbols& batch) {
    const Symbols& weights = now["weights"];
    const BatchOutput output = model.forward(weights, now["totals"], batch, true);
    const Symbols start = trained.of(output.trainable.value_or(weights["trainable"]));
    const OptimizerStep next =
        constrained.next(now["optimizer"], start, gradients_of(output, weights, trained));
    return Symbols{{"weights",
                    {{"trainable", trained.replace(weights["trainable"], next.weights)},
                     {"non_trainable", output.non_trainable}}},
                   {"optimizer", next.state},
                   {"totals", output.totals},
                   {"examples", now["examples"] + cast(output.examples, DType::kInt64)}};
  };
  const Computation step = local_computation(Type::tuple({progress, model.batch}), one_batch);
  const auto pass = [&](const Traced& weights, const Traced& state, const Traced& batches) {
    const Traced none = counts();
    const Traced first = {{"weights", weights},
                          {"optimizer", state},
                          {"totals", none["totals"]},
                          {"examples", none["examples"]}};
    return sequence_reduce(batches, first, step);
  };
  return federated_computation(
      Type::tuple({model.weights, state_type, Type::sequence(model.batch)}), pass, "train");
}

Computation gradient_pass(const Model& model, const Subset& trained) {
  if (has_layouts(model)) return internal::laid_gradient_pass(model, trained);
  const Computation begin = local_computation(model.weights, [&](const Symbols& weights) {
    const GraphBuilder graph = weights.leaves().at(0).graph();
    return Symbols{{"gradients", leafwise::zeros(graph, trained.type())},
                   {"non_trainable", weights["non_trainable"]},
                   {"totals", model.initial_totals(graph)},
                   {"examples", zeros(graph, {DType::kInt64})}};
  });
  const Type& progress = begin.type().result();
  const auto one_batch = [&](const Symbols& first, const Symbols& now, const Symbols& batch) {
    const Symbols weights = leafwise::with_field(first, "non_trainable", now["non_trainable"]);
    const BatchOutput output = model.forward(weights, now["totals"], batch, true);
    if (output.trainable) {
      throw ValueError(
          "the model changes trainable weights in its forward pass, as spectral normalization "
          "does, and a gradient cannot carry that change; use fed_avg, fed_prox or scaffold");
    }
    const Symbols term = leafwise::scale(gradients_of(output, weights, trained), output.examples);
    return Symbols{{"gradients", leafwise::add(now["gradients"], term)},
                   {"non_trainable", output.non_trainable},
                   {"totals", output.totals},
                   {"examples", now["examples"] + cast(output.examples, DType::kInt64)}};
  };
  const Computation step =
      local_computation(Type::tuple({model.weights, progress, model.batch}), one_batch);
  const Computation end = local_computation(progress, [](const Symbols& sums) {
    const Symbol share = divide_no_nan(1, cast(sums["examples"], DType::kFloat64));
    return leafwise::with_field(sums, "gradients", leafwise::scale(sums["gradients"], share));
  });
  const auto pass = [&](const Traced& weights, const Traced& batches) {
    return end(fold_with(weights, batches, begin(weights), step));
  };
  return federated_computation(Type::tuple({model.weights, Type::sequence(model.batch)}), pass,
                               "gradient");
}

Computation evaluation_pass(const Model& model) {
  if (has_layouts(model)) return internal::laid_evaluation_pass(model);
  const Computation begin = local_computation(model.initial_totals);
  const Computation step =
      local_computation(Type::tuple({model.weights, begin.type().result(), model.batch}),
                        [&](const Symbols& weights, const Symbols& totals, const Symbols& batch) {
                          return model.forward(weights, totals, batch, false).totals;
                        });
  const auto pass = [&](const Traced& weights, const Traced& batches) {
    return fold_with(weights, batches, begin(), step);
  };
  return federated_computation(Type::tuple({model.weights, Type::sequence(model.batch)}), pass,
                               "evaluate");
}

}  // namespace hansa::learning
