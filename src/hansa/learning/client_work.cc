#include "hansa/learning/client_work.h"

#include "hansa/aggregators/noise_flow.h"
#include "hansa/language/federated.h"
#include "hansa/learning/constraints.h"
#include "hansa/learning/evaluation.h"
#include "hansa/learning/finalizers.h"
#include "hansa/learning/statistics.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"

namespace hansa::learning {
namespace {

/// What a client sends and keeps, once its update has been found finite or not.
Symbols screen(const Model& model, const WeightRoles& roles, const TrainingOptions& options,
               const Symbols& weights, const Symbols& memory, const Symbols& passes,
               const Outcome& outcome) {
  const Symbol examples = passes["examples"];
  const Symbols moved = internal::statistics_change(roles.statistics, weights["non_trainable"],
                                                    outcome.non_trainable);
  const Symbol accepted = leafwise::all_finite(
      examples.graph(),
      Symbols::tuple({outcome.update, moved, outcome.memory, outcome.extra, examples}));
  const Symbol weight = cast(options.weighting != ClientWeighting::kUniform
                                 ? where(accepted, examples, zeros_like(examples))
                                 : accepted,
                             DType::kFloat32);
  const Symbols& totals = passes["totals"];
  Symbols report = {{"rejected", logical_not(accepted)}};
  if (options.report == ClientReport::kMetrics)
    report = leafwise::with_field(report, "metrics", model.finalize(totals));
  Symbols result = {{"update", leafwise::zero_unless(accepted, outcome.update)},
                    {"update_weight", weight}};
  if (!roles.statistics.empty())
    result = leafwise::with_field(result, "statistics", leafwise::zero_unless(accepted, moved));
  return {{"result", result},
          {"totals", leafwise::zero_unless(accepted, totals)},
          {"memory", leafwise::where(accepted, outcome.memory, memory)},
          {"extra", leafwise::zero_unless(accepted, outcome.extra)},
          {"report", report}};
}

bool is_private(const aggregators::Factory& factory, const AggregationProcess& process) {
  return factory.is_private || aggregators::internal::adds_noise(process);
}

}  // namespace

ClientWorkProcess build_client_work(const Model& model, const WeightRoles& roles,
                                    const TrainingOptions& options, const ClientRule& rule) {
  const Type& state_type = rule.initialize.type().result();
  const Type memory_type = rule.initial_memory ? rule.initial_memory->type().result() : Type();
  const Type batches_type = Type::sequence(model.batch);
  const Computation make_message = local_computation(state_type.member(), rule.message);
  const Computation report_metrics =
      options.metrics_aggregator ? *options.metrics_aggregator : sum_then_finalize(model);
  const Type reported = report_metrics.type().parameter().value_or(Type());
  const bool takes_rejected =
      reported.is_struct() && reported.size() == 2 && reported[1] == at_clients(DType::kBool);

  const auto one_client = [&](const Traced& weights, const Traced& message, const Traced& batches,
                              const Traced& memory) {
    return compute({weights, memory, rule.passes(weights, message, batches, memory)},
                   [&](const Symbols& in) {
                     return screen(model, roles, options, in[0], in[1], in[2],
                                   rule.conclude(in[0], in[1], in[2]));
                   });
  };
  const Computation client = federated_computation(
      Type::tuple({model.weights, make_message.type().result(), batches_type, memory_type}),
      one_client, "client");

  const auto next = [&](const Traced& argument) {
    const Traced message = federated_map(make_message, argument["state"]);
    const Traced memory = rule.initial_memory ? argument["client_state"]
                                              : federated_value(Traced::tuple({}), kClients);
    const Traced work =
        federated_map(client, Traced::tuple({argument["weights"], federated_broadcast(message),
                                             argument["client_data"], memory}));
    const Traced weight = work["result"]["update_weight"];
    const Traced metrics = takes_rejected
                               ? report_metrics(work["totals"], work["report"]["rejected"])
                               : report_metrics(work["totals"]);
    std::vector<NamedTraced> measurements = {{"train", metrics}};
    if (options.client_learning_rate)
      measurements.push_back({"client_learning_rate", message["learning_rate"]});
    std::vector<NamedTraced> output = {
        {"state", rule.advance(argument["state"], work["extra"], weight)},
        {"result", work["result"]},
        {"measurements", federated_zip(Traced::structure(measurements))}};
    if (rule.initial_memory) output.push_back({"client_state", work["memory"]});
    if (options.report != ClientReport::kNothing) output.push_back({"clients", work["report"]});
    return Traced::structure(output);
  };
  std::vector<Field> parameter = {{"state", state_type},
                                  {"weights", at_clients(model.weights)},
                                  {"client_data", at_clients(batches_type)}};
  if (rule.initial_memory) parameter.push_back({"client_state", at_clients(memory_type)});

  ClientWorkProcess process(rule.initialize,
                            federated_computation(Type::structure(parameter), next, "work"),
                            rule.hparams);
  process.initial_client_state = rule.initial_memory;
  return process;
}

Computation at_server_from(const std::function<Symbols(const GraphBuilder&)>& first) {
  return federated_computation([&] { return federated_eval(local_computation(first), kServer); });
}

Traced compute(const std::vector<Traced>& arguments,
               const std::function<Symbols(const Symbols& arguments)>& function) {
  const Traced all = Traced::tuple(arguments);
  if (all.type().is_local()) return local_computation(all.type(), function)(all);
  const Traced zipped = federated_zip(all);
  return federated_map(local_computation(zipped.type().member(), function), zipped);
}

Outcome change_between(const WeightRoles& roles, const Symbols& first, const Symbols& last) {
  return {leafwise::subtract(roles.sent.of(first["trainable"]), roles.sent.of(last["trainable"])),
          last["non_trainable"]};
}

void refuse_local(const WeightRoles& roles, std::string_view algorithm) {
  if (!roles.local.empty())
    throw ValueError("{} cannot keep tensors local; use fed_avg or fed_prox for that", algorithm);
}

AggregationProcess create_aggregator(const TrainingOptions& options, const Type& update,
                                     const Type& weight) {
  const aggregators::Factory& factory = options.aggregator;
  return factory.create(update, factory.weighted ? std::optional(weight) : std::nullopt);
}

void refuse_privacy(const aggregators::Factory& factory, const AggregationProcess& process,
                    std::string_view algorithm, std::string_view reason) {
  if (!is_private(factory, process)) return;
  throw ValueError("{} cannot go with a private aggregator: {}; use fed_avg, fed_prox or fed_sgd",
                   algorithm, reason);
}

Computation initial_local_weights(const WeightRoles& roles) {
  return local_computation([&](const GraphBuilder& graph) {
    return leafwise::zeros(
        graph, Type::structure({{"trained", DType::kBool}, {"weights", roles.local.type()}}));
  });
}

Symbols keep_local_weights(const WeightRoles& roles, const Symbols& weights) {
  return {{"trained", weights.leaves()[0].graph().constant(Tensor::scalar(true))},
          {"weights", roles.local.of(weights)}};
}

Symbols with_local_weights(const WeightRoles& roles, const Symbols& weights,
                           const Symbols& memory) {
  return roles.local.replace(
      weights, leafwise::where(memory["trained"], memory["weights"], roles.local.of(weights)));
}

Symbols ClientRates::initial(const GraphBuilder& graph) const {
  if (schedule_) return zeros(graph, {DType::kInt32});
  return optimizer_.get_hparams(optimizer_.initial_state(graph, trained_));
}

Symbols ClientRates::advance(const Symbols& state) const {
  return schedule_ ? Symbols(state + 1) : state;
}

Symbols ClientRates::hparams(const Symbols& state) const {
  return schedule_ ? Symbols{{"learning_rate", cast(schedule_(state), DType::kFloat32)}} : state;
}

Symbols ClientRates::apply(const Symbols& state, const Symbols& hparams) const {
  if (hparams.size() == 0) return state;
  if (!schedule_) return optimizer_.set_hparams(state, hparams);
  return optimizer_.set_hparams(state,
                                leafwise::with_field(optimizer_.get_hparams(state), "learning_rate",
                                                     hparams["learning_rate"]));
}

Symbols ClientRates::start(const GraphBuilder& graph, const Symbols& hparams) const {
  return apply(optimizer_.initial_state(graph, trained_), hparams);
}

LearningProcess compose_training(const Model& model, const ClientWorkProcess& client_work,
                                 const TrainingOptions& options) {
  const aggregators::Factory& factory = options.aggregator;
  const bool by_examples = options.weighting == ClientWeighting::kExamples;
  if (!factory.weighted && by_examples)
    throw TypeError("an unweighted aggregator cannot weigh clients by examples; weigh them alike");
  const Type& result = client_work.next.type().result()["result"].member();
  const AggregationProcess aggregator =
      create_aggregator(options, result["update"], result["update_weight"]);
  if (is_private(factory, aggregator)) {
    if (client_work.has_statistics()) internal::refuse_private_statistics();
    if (by_examples) {
      throw ValueError(
          "with a private aggregator, weighting by examples would let one client count for more "
          "than the clip allows; make the weighting uniform");
    }
    if (options.report != ClientReport::kNothing && !options.report_may_bypass_privacy) {
      throw ValueError(
          "with a private aggregator, per_client_metrics would give out each client's own metrics "
          "with no noise; leave it out");
    }
  }
  const Subset sent = assign_roles(model, options.roles).sent;
  const Subset reached = reached_weights(model);
  bool learns = false;
  for (size_t index = 0; index < model.weights["trainable"].leaf_count(); ++index)
    learns = learns || (sent.has(index) && reached.has(index));
  if (!learns) {
    throw ValueError("there is nothing to train: the loss gives no averaged weight a gradient");
  }
  return compose_learning_process(
      local_computation(model.initial_weights),
      options.distributor ? *options.distributor : build_broadcast_process(model.weights),
      client_work, aggregator,
      build_apply_optimizer_finalizer(with_constraints(options.server_optimizer, model, sent),
                                      model.weights, sent));
}

}  // namespace hansa::learning
