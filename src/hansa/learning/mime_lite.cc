#include "hansa/aggregators/guards.h"
#include "hansa/language/federated.h"
#include "hansa/learning/algorithms.h"
#include "hansa/learning/client_work.h"
#include "hansa/learning/local_passes.h"
#include "hansa/local/leafwise.h"

namespace hansa::learning {

// The state is the optimizer's, the gradient aggregator's and, with a schedule, the round.
ClientWorkProcess mime_lite_client_work(
    const Model& model, const TrainingOptions& options,
    const std::optional<aggregators::Factory>& gradient_aggregator) {
  const WeightRoles roles = assign_roles(model, options.roles);
  refuse_local(roles, "mime_lite");
  const Type& trained = roles.trained.type();
  const Optimizer& base = options.client_optimizer;
  const ClientRates rates(options, trained);
  const bool scheduled = static_cast<bool>(options.client_learning_rate);
  const AggregationProcess updates = create_aggregator(options, trained);
  refuse_privacy(options.aggregator, updates, "mime_lite",
                 "its clients' gradients would bypass the noise");
  const aggregators::Factory factory =
      gradient_aggregator.value_or(aggregators::guarded_mean(aggregators::guards_of(updates)));
  const AggregationProcess mean = (factory.weighted ? factory : aggregators::as_weighted(factory))
                                      .create(trained, DType::kFloat32);
  refuse_privacy(factory, mean, "mime_lite",
                 "its clients' updates would bypass the gradients' noise");

  Optimizer unchanging = base;
  unchanging.next = [&](const Symbols& state, const Symbols& weights, const Symbols& gradients) {
    return OptimizerStep{state, base.next(state, weights, gradients).weights};
  };
  const Computation train = training_pass(model, unchanging, roles.trained);
  const Computation full_gradient = gradient_pass(model, roles.trained);

  ClientRule rule{federated_computation([&] {
    std::vector<Traced> state = {at_server_from([&](const GraphBuilder& graph) {
                                   return base.initial_state(graph, trained);
                                 })(),
                                 mean.initialize()};
    if (scheduled) state.push_back(federated_value(int32_t{0}, kServer));
    return federated_zip(Traced::tuple(state));
  })};
  rule.message = [&](const Symbols& state) {
    const Symbols hparams = scheduled ? rates.hparams(state[2]) : Symbols();
    return leafwise::with_field(hparams, "optimizer", rates.apply(state[0], hparams));
  };
  rule.passes = [&](const Traced& weights, const Traced& message, const Traced& batches,
                    const Traced&) {
    const Traced last = train(weights, message["optimizer"], batches);
    return Traced{{"weights", last["weights"]},
                  {"totals", last["totals"]},
                  {"examples", last["examples"]},
                  {"gradients", full_gradient(weights, batches)["gradients"]}};
  };
  rule.conclude = [&](const Symbols& weights, const Symbols&, const Symbols& last) {
    Outcome outcome = change_between(roles, weights, last["weights"]);
    outcome.extra = last["gradients"];
    return outcome;
  };
  rule.advance = [&](const Traced& state, const Traced& gradients, const Traced& weight) {
    const Traced aggregate = mean.next(state[1], gradients, weight);
    return compute({state, aggregate["state"], aggregate["result"]}, [&](const Symbols& in) {
      const GraphBuilder graph = in[2].leaves()[0].graph();
      const Symbols& old = in[0][0];
      const Symbols fresh = base.next(old, leafwise::zeros(graph, trained), in[2]).state;
      const Symbol accepted = leafwise::all_finite(graph, Symbols::tuple({in[2], fresh}));
      std::vector<Symbols> next = {leafwise::where(accepted, fresh, old), in[1]};
      if (scheduled) next.push_back(rates.advance(in[0][2]));
      return Symbols::tuple(next);
    });
  };
  return build_client_work(model, roles, options, rule);
}

LearningProcess build_mime_lite(const Model& model, const TrainingOptions& options,
                                const std::optional<aggregators::Factory>& gradient_aggregator) {
  return compose_training(model, mime_lite_client_work(model, options, gradient_aggregator),
                          options);
}

}  // namespace hansa::learning
