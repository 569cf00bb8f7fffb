#include "hansa/learning/algorithm/steps.h"

#include "hansa/language/federated.h"
#include "hansa/learning/algorithm/ending.h"
#include "hansa/learning/composed_state.h"
#include "hansa/learning/constraints.h"
#include "hansa/learning/statistics.h"
#include "hansa/local/leafwise.h"
#include "hansa/local/splice.h"
#include "hansa/ops/builtin.h"

namespace hansa::algorithm::internal {
namespace {

Type flat(const Type& type) { return Type::tuple(type.leaves()); }

Symbols flat(const std::vector<Symbol>& leaves) {
  return Symbols::tuple(std::vector<Symbols>(leaves.begin(), leaves.end()));
}

}  // namespace

Steps::Steps(const learning::Model& model, const learning::TrainingOptions& options)
    : Steps(Session(model, options, {}, false)) {
  if (!options.aggregator.is_plain || !options.aggregator.weighted || options.distributor) {
    throw ValueError(
        "eager=True takes plain sums and means, since only a traced round shows which of them is "
        "the aggregator's; leave out the aggregator, or eager=True");
  }
  if (!roles_.local.empty())
    throw ValueError("eager=True cannot keep tensors local; leave out one of the two");
}

Steps::Steps(const Session& session)
    : model_(session.model()),
      options_(session.options),
      roles_(session.roles),
      all_(session.given),
      sent_(session.weights) {}

std::vector<size_t> Steps::statistics() const {
  std::vector<size_t> places;
  for (size_t index = 0; index < model_.weights["non_trainable"].leaf_count(); ++index) {
    if (roles_.statistics.has(index)) places.push_back(index);
  }
  return places;
}

Pass Steps::sample() const {
  const Type type = Type::tuple({model_.weights, totals_type(model_), model_.batch});
  const Symbols in = stamp_parameter_in_graph("arg", type, GraphBuilder(builtin_ops())).value;
  return Pass(model_.forward(in[0], in[1], in[2], false));
}

Computation Steps::pass(bool training, const std::optional<Weights>& at) const {
  const auto step = [&](const Symbols& trainable, const Symbols& others, const Symbols& totals,
                        const Symbols& batch) {
    const Symbols weights =
        Symbols::from_leaves(Symbols::tuple({trainable, others}).leaves(), model_.weights);
    const learning::BatchOutput output = model_.forward(weights, totals, batch, training);
    Symbols more = output.taps;
    if (at) {
      const learning::Subset subset = Session::subset_of(*at);
      more = flat((output.gradients ? subset.of(*output.gradients)
                                    : gradients(output.loss, subset.of(weights["trainable"])))
                      .leaves());
    }
    return Symbols::tuple({output.loss, cast(output.examples, DType::kInt64),
                           conform_to_type(output.totals, totals.type()),
                           conform_to_type(flat(output.non_trainable.leaves()), others.type()),
                           flat(output.trainable.value_or(Symbols()).leaves()),
                           at ? Symbols() : output.outputs.value_or(Symbols()), more});
  };
  return local_computation(
      Type::tuple({flat(model_.weights["trainable"]), flat(model_.weights["non_trainable"]),
                   totals_type(model_), model_.batch}),
      step);
}

Stepper Steps::stepper(const GraphBuilder& graph, const Weights& part, bool of_server,
                       const Symbols& hparams) const {
  learning::Optimizer rule = of_server ? options_.server_optimizer : options_.client_optimizer;
  // Its state then has the model's own layouts.
  rule.is_elementwise = false;
  return {rule, part.with_tensors(leafwise::zeros(graph, Session::structure_of(part)).leaves()),
          hparams};
}

std::pair<Computation, Computation> Steps::optimizer(const Weights& part, bool of_server) const {
  const Computation start = local_computation(DType::kInt32, [&](const Symbols& round) {
    const learning::Schedule& schedule = options_.client_learning_rate;
    Symbols hparams;
    if (schedule && !of_server)
      hparams = Symbols{{"learning_rate", cast(schedule(round), DType::kFloat32)}};
    return stepper(round.symbol().graph(), part, of_server, hparams).start();
  });
  const auto next = [&](const Symbols& state, const Symbols& weights, const Symbols& gradient) {
    const auto [after, moved] =
        stepper(weights.leaves().at(0).graph(), part, of_server)
            .next(state, part.with_tensors(weights.leaves()), part.with_tensors(gradient.leaves()));
    return Symbols::tuple({conform_to_type(after, state.type()), flat(moved.tensors())});
  };
  const Type tensors = flat(Session::structure_of(part));
  return {start, local_computation(Type::tuple({start.type().result(), tensors, tensors}), next)};
}

std::optional<Computation> Steps::constrain(const Weights& part, bool has_own_loss) const {
  learning::Model rules = model_;
  if (has_own_loss) rules.unreached = nullptr;
  if (!has_constraints(rules)) return std::nullopt;
  const learning::Subset subset = Session::subset_of(part);
  const auto whole = [&](const Symbols& some) {
    return subset.replace(leafwise::zeros(some.leaves().at(0).graph(), rules.weights["trainable"]),
                          Symbols::from_leaves(some.leaves(), subset.type()));
  };
  return local_computation(
      Type::tuple({flat(subset.type()), flat(subset.type())}),
      [&](const Symbols& before, const Symbols& after) {
        return flat(subset.of(learning::constrain(rules, whole(before), whole(after))).leaves());
      });
}

std::pair<Computation, Computation> Steps::averaging() const {
  const Type others = flat(model_.weights["non_trainable"]);
  const Computation change = local_computation(
      Type::tuple({others, others}), [&](const Symbols& first, const Symbols& last) {
        return learning::internal::statistics_change(roles_.statistics, first, last);
      });
  const auto average = [&](const Traced& weights, const Traced& changes, const Traced& weight) {
    return learning::internal::average_statistics(
        weights, changes, weight, aggregators::mean().create(Type(), DType::kFloat32));
  };
  return {change, federated_computation(
                      Type::tuple({at_server(model_.weights), at_clients(change.type().result()),
                                   at_clients(DType::kFloat32)}),
                      average)};
}

Computation Steps::metrics() const {
  return federated_computation(
      Type::tuple({at_clients(totals_type(model_)), at_clients(DType::kBool)}),
      [&](const Traced& totals, const Traced& rejected) {
        return training_metrics(model_, options_, totals, rejected);
      });
}

learning::LearningProcess Steps::frame(const Computation& kept) const {
  const Computation optimizer = local_computation(
      [&](const GraphBuilder& graph) { return stepper(graph, sent_, true).start(); });
  const Computation initialize = federated_computation(
      [&] {
        // As in a traced process they come first, and so get the same draws.
        const Traced weights = federated_eval(local_computation(model_.initial_weights), kServer);
        return federated_zip({{"global_model_weights", weights},
                              {"distributor", nothing_at_server()},
                              {"client_work", federated_eval(kept, kServer)},
                              {"aggregator", nothing_at_server()},
                              {"finalizer", federated_eval(optimizer, kServer)}});
      },
      "initialize");
  const Type& state = initialize.type().result();
  const Computation next = federated_computation(
      {{"state", state}, {"client_data", at_clients(Type::sequence(model_.batch))}},
      [](const Traced& same, const Traced& /*data*/) {
        return Traced::structure({{"state", same}, {"metrics", nothing_at_server()}});
      },
      "next");
  return learning::internal::with_composed_state(
      initialize, next, learning::no_hparams(state.member()["client_work"]),
      learning::no_hparams(state.member()["finalizer"]));
}

}  // namespace hansa::algorithm::internal
