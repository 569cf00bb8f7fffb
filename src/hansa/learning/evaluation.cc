#include "hansa/learning/evaluation.h"

#include "hansa/aggregators/factory.h"
#include "hansa/language/federated.h"
#include "hansa/learning/compute.h"
#include "hansa/learning/laid_model.h"
#include "hansa/learning/local_passes.h"
#include "hansa/local/leafwise.h"

namespace hansa::learning {
namespace {

/// Its state is `<<>,totals>`, as TFF's is: that of the sum, and the totals of all rounds.
AggregationProcess metrics_over_rounds(const Model& model) {
  const Type totals = totals_type(model);
  const Computation initialize = at_server_from([&](const GraphBuilder& graph) {
    return Symbols::tuple({Symbols(), leafwise::zeros(graph, totals)});
  });
  const auto next = [&](const Traced& state, const Traced& values) {
    const Traced output = compute({state[1], federated_sum(values)}, [&](const Symbols& in) {
      const Symbols all = leafwise::add(in[0], in[1]);
      return Symbols::tuple({Symbols::tuple({Symbols(), all}),
                             Symbols::tuple({model.finalize(in[1]), model.finalize(all)})});
    });
    return measured_output(output[0], output[1], nothing_at_server());
  };
  return {initialize,
          federated_computation(
              {{"state", initialize.type().result()}, {"value", at_clients(totals)}}, next)};
}

// A client's own tensors are kept as `<trained=bool,weights=...>`.

Type local_state_type(const WeightRoles& roles) {
  return Type::structure({{"trained", DType::kBool}, {"weights", roles.local.type()}});
}

/// The server's weights, with the client's own in their place once it has any.
Symbols with_local_weights(const WeightRoles& roles, const Symbols& weights,
                           const Symbols& memory) {
  return roles.local.replace(
      weights, leafwise::where(memory["trained"], memory["weights"], roles.local.of(weights)));
}

ClientWorkProcess evaluation_work(const Model& model, const Computation& pass,
                                  const AggregationProcess& metrics) {
  const auto next = [&](const Traced& state, const Traced& weights, const Traced& batches) {
    const Traced output =
        metrics.next(state, federated_map(pass, Traced::tuple({weights, batches})));
    const Traced both = output["result"];
    const Traced nothing = {{"update", Traced::tuple({})}, {"update_weight", 1.0F}};
    return measured_output(
        output["state"], federated_value(nothing, kClients),
        federated_zip(
            {{"eval", {{"current_round_metrics", both[0]}, {"total_rounds_metrics", both[1]}}}}));
  };
  return {metrics.initialize,
          federated_computation({{"state", metrics.state_type()},
                                 {"weights", at_clients(model.weights)},
                                 {"client_data", at_clients(Type::sequence(model.batch))}},
                                next)};
}

FinalizerProcess unchanging_finalizer(const Type& weights_type) {
  const auto next = [](const Traced& state, const Traced& weights, const Traced&) {
    return measured_output(state, weights, nothing_at_server());
  };
  return {stateless_initialize(), federated_computation({{"state", at_server(Type())},
                                                         {"weights", at_server(weights_type)},
                                                         {"update", at_server(Type())}},
                                                        next)};
}

}  // namespace

Computation sum_then_finalize(const Model& model) {
  const Type totals = totals_type(model);
  return federated_computation(at_clients(totals), [&](const Traced& values) {
    return federated_map(local_computation(totals, model.finalize), federated_sum(values));
  });
}

Computation build_evaluation(const Model& model, const EvaluationOptions& options) {
  const Computation report =
      options.metrics_aggregator ? *options.metrics_aggregator : sum_then_finalize(model);
  std::vector<Field> parameter = {{"weights", at_server(model.weights)},
                                  {"data", at_clients(Type::sequence(model.batch))}};
  std::optional<WeightRoles> roles;
  if (options.roles) roles = assign_roles(model, options.roles);
  const bool has_local = roles && !roles->local.empty();
  if (has_local) {
    parameter.push_back({"client_state", at_clients(local_state_type(*roles))});
  }
  const bool lays_out = has_layouts(model) && !has_local && !options.pass;
  const Computation pass =
      options.pass ? *options.pass : evaluation_pass(lays_out ? laid_model(model) : model);
  const auto evaluate = [&](const Traced& argument) {
    Traced weights = argument["weights"];
    if (lays_out)
      weights = compute({weights}, [&](const Symbols& in) { return laid_weights(model, in[0]); });
    weights = federated_broadcast(weights);
    if (has_local) {
      weights = compute({weights, argument["client_state"]}, [&](const Symbols& in) {
        return with_local_weights(*roles, in[0], in[1]);
      });
    }
    const Traced totals = federated_map(pass, Traced::tuple({weights, argument["data"]}));
    Traced metrics = report(totals);
    if (!options.per_client) return metrics;
    return Traced{
        {"metrics", metrics},
        {"clients", compute({totals}, [&](const Symbols& in) { return model.finalize(in[0]); })}};
  };
  return federated_computation(Type::structure(parameter), evaluate, "evaluate");
}

LearningProcess build_fed_eval(const Model& model,
                               const std::optional<DistributionProcess>& distributor,
                               const std::optional<AggregationProcess>& metrics_process,
                               const std::optional<Computation>& pass) {
  return compose_learning_process(
      local_computation(model.initial_weights),
      distributor ? *distributor : build_broadcast_process(model.weights),
      evaluation_work(model, pass ? *pass : evaluation_pass(model),
                      metrics_process ? *metrics_process : metrics_over_rounds(model)),
      aggregators::mean().create(Type(), DType::kFloat32), unchanging_finalizer(model.weights));
}

}  // namespace hansa::learning
