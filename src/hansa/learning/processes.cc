#include "hansa/learning/processes.h"

#include <algorithm>

#include "hansa/aggregators/noise_flow.h"
#include "hansa/language/federated.h"
#include "hansa/learning/composed_state.h"
#include "hansa/learning/statistics.h"

namespace hansa::learning {
namespace {

using hansa::internal::check_argument_count;
using hansa::internal::check_placed;

[[noreturn]] void refuse_type(const std::string& message) {
  throw TemplateError(TemplateError::Fault::kValueType, message);
}

bool has_field(const Type& type, std::string_view name) {
  return type.is_struct() && std::ranges::count(type.fields(), name, &Field::name) > 0;
}

/// Checks what all four parts share, and gives the parameter of `next`.
const Type& check_part(const MeasuredProcess& process, size_t least, size_t most,
                       Placement result) {
  check_placed(process.state_type(), kServer, "the state");
  const Type& parameter = check_argument_count(process.next, least, most);
  check_placed(process.next.type().result()["result"], result, "the result");
  check_placed(process.next.type().result()["measurements"], kServer, "the measurements");
  return parameter;
}

/// That `get` is `(S -> V)` and `set` is `(<S,V> -> S)`.
void check_accessors(const Computation& get, const Computation& set, const Type& state,
                     std::string_view what) {
  const auto takes = [](const Computation& function, const Type& argument) {
    return function.type().parameter() && function.type().parameter()->is_assignable_from(argument);
  };
  if (!takes(get, state))
    refuse_type(fmt::format("get_{} must take the state {}, but is {}", what, state, get.type()));
  if (!takes(set, Type::tuple({state, get.type().result()})) ||
      !state.is_assignable_from(set.type().result())) {
    refuse_type(fmt::format("set_{} must take the state {} and {}, and give the state, but is {}",
                            what, state, get.type().result(), set.type()));
  }
}

Hparams checked_hparams(std::optional<Hparams> hparams, const Type& placed_state) {
  check_placed(placed_state, kServer, "the state");
  if (!hparams) return no_hparams(placed_state.member());
  check_accessors(hparams->get, hparams->set, placed_state.member(), "hparams");
  return *std::move(hparams);
}

/// Calls a part's `next`, and names the part if the types do not fit.
Traced call_part(const char* name, const MeasuredProcess& part, const Traced& state,
                 std::vector<Traced> arguments) {
  arguments.insert(arguments.begin(), state[name]);
  return with_context([&] { return name; }, [&] { return part.next.call(arguments); });
}

}  // namespace

Hparams no_hparams(const Type& state) {
  return {federated_computation(state, [](const Traced&) { return Traced::tuple({}); }),
          federated_computation({{"state", state}, {"hparams", Type()}},
                                [](const Traced& same, const Traced&) { return same; })};
}

DistributionProcess::DistributionProcess(Computation initialize_fn, Computation next_fn)
    : MeasuredProcess(std::move(initialize_fn), std::move(next_fn)) {
  check_placed(check_part(*this, 2, 2, kClients)[1], kServer, "the value to distribute");
}

ClientWorkProcess::ClientWorkProcess(Computation initialize_fn, Computation next_fn,
                                     std::optional<Hparams> hparams_fns)
    : MeasuredProcess(std::move(initialize_fn), std::move(next_fn)),
      hparams(checked_hparams(std::move(hparams_fns), state_type())) {
  const Type& parameter = check_part(*this, 3, 4, kClients);
  check_placed(parameter[1], kClients, "the weights");
  check_placed(parameter[2], kClients, "the data");
  const Type& result = next.type().result()["result"].member();
  if (!has_field(result, "update") || !has_field(result, "update_weight"))
    refuse_type(fmt::format("a client's result must be <update,update_weight>, not {}", result));
}

bool ClientWorkProcess::has_statistics() const {
  const Type& result = next.type().result()["result"].member();
  return has_field(result, "statistics") && result["statistics"].leaf_count() > 0;
}

FinalizerProcess::FinalizerProcess(Computation initialize_fn, Computation next_fn,
                                   std::optional<Hparams> hparams_fns)
    : MeasuredProcess(std::move(initialize_fn), std::move(next_fn)),
      hparams(checked_hparams(std::move(hparams_fns), state_type())) {
  const Type& parameter = check_part(*this, 3, 3, kServer);
  check_placed(parameter[1], kServer, "the weights");
  check_placed(parameter[2], kServer, "the update");
  const Type& result = next.type().result()["result"];
  if (!parameter[1].is_assignable_from(result))
    refuse_type(fmt::format("the result must fit the weights {}, but is {}", parameter[1], result));
}

LearningProcess::LearningProcess(Computation initialize_fn, Computation next_fn,
                                 Computation get_weights_fn, Computation set_weights_fn,
                                 std::optional<Hparams> hparams_fns)
    : IterativeProcess(std::move(initialize_fn), std::move(next_fn)),
      get_model_weights(std::move(get_weights_fn)),
      set_model_weights(std::move(set_weights_fn)),
      hparams(checked_hparams(std::move(hparams_fns), state_type())) {
  const Type& output = next.type().result();
  if (!has_field(output, "state") || !has_field(output, "metrics")) {
    throw TemplateError(TemplateError::Fault::kNotMeasuredOutput,
                        fmt::format("next must give <state,metrics>, but gives {}", output));
  }
  const Type& parameter = check_argument_count(next, 2, has_field(output, "client_state") ? 3 : 2);
  check_placed(parameter[1], kClients, "the data");
  check_placed(output["metrics"], kServer, "the metrics");
  check_accessors(get_model_weights, set_model_weights, state_type().member(), "model_weights");
  aggregators::internal::check_noise_covers_state(next);
}

LearningProcess compose_learning_process(const Computation& initial_weights,
                                         const DistributionProcess& distributor,
                                         const ClientWorkProcess& client_work,
                                         const AggregationProcess& aggregator,
                                         const FinalizerProcess& finalizer) {
  const Type& weights_type = initial_weights.type().result();
  if (initial_weights.type().parameter() || !weights_type.is_tensors()) {
    throw TypeError("the initial weights must come from a function ( -> W), not {}",
                    initial_weights.type());
  }
  aggregators::internal::check_noise_covers(aggregator);
  const bool has_statistics = client_work.has_statistics();
  if (has_statistics && aggregators::internal::adds_noise(aggregator))
    internal::refuse_private_statistics();
  const std::vector<std::pair<const char*, const MeasuredProcess*>> parts = {
      {"distributor", &distributor},
      {"client_work", &client_work},
      {"aggregator", &aggregator},
      {"finalizer", &finalizer}};
  std::vector<Field> fields = {{"global_model_weights", weights_type}};
  for (const auto& [name, part] : parts) fields.push_back({name, part->state_type().member()});
  const Type state_type = Type::structure(std::move(fields));

  const auto initialize = [&] {
    std::vector<NamedTraced> state = {
        {"global_model_weights", federated_eval(initial_weights, kServer)}};
    for (const auto& [name, part] : parts) state.push_back({name, part->initialize()});
    return federated_zip(Traced::structure(state));
  };

  const Type& work_parameter = *client_work.next.type().parameter();
  std::vector<Field> parameter = {{"state", at_server(state_type)},
                                  {"client_data", work_parameter[2]}};
  if (client_work.initial_client_state) parameter.push_back({"client_state", work_parameter[3]});

  const auto round = [&](const Traced& argument) {
    const Traced state = argument["state"];
    const Traced weights = state["global_model_weights"];
    const Traced sent = call_part("distributor", distributor, state, {weights});
    std::vector<Traced> inputs = {sent["result"], argument["client_data"]};
    if (client_work.initial_client_state) inputs.push_back(argument["client_state"]);
    const Traced work = call_part("client_work", client_work, state, inputs);
    const Traced results = work["result"];
    inputs = {results["update"]};
    if (aggregator.is_weighted()) inputs.push_back(results["update_weight"]);
    const Traced aggregate = call_part("aggregator", aggregator, state, inputs);
    const Traced step = call_part("finalizer", finalizer, state, {weights, aggregate["result"]});
    Traced next_weights = step["result"];
    if (has_statistics) {
      next_weights = internal::average_statistics(next_weights, results["statistics"],
                                                  results["update_weight"], aggregator);
    }

    std::vector<NamedTraced> next_state = {{"global_model_weights", next_weights}};
    std::vector<NamedTraced> metrics;
    const Traced outputs[] = {sent, work, aggregate, step};
    for (size_t index = 0; index < parts.size(); ++index) {
      next_state.push_back({parts[index].first, outputs[index]["state"]});
      metrics.push_back({parts[index].first, outputs[index]["measurements"]});
    }
    std::vector<NamedTraced> output = {{"state", federated_zip(Traced::structure(next_state))},
                                       {"metrics", federated_zip(Traced::structure(metrics))}};
    for (const char* name : {"client_state", "clients"}) {
      if (has_field(work.type(), name)) output.push_back({name, work[name]});
    }
    return Traced::structure(output);
  };

  LearningProcess process = internal::with_composed_state(
      federated_computation(initialize, "initialize"),
      federated_computation(Type::structure(parameter), round, "next"), client_work.hparams,
      finalizer.hparams);
  process.initial_client_state = client_work.initial_client_state;
  return process;
}

DistributionProcess build_broadcast_process(const Type& weights) {
  const auto next = [](const Traced& state, const Traced& value) {
    return measured_output(state, federated_broadcast(value), nothing_at_server());
  };
  return {
      stateless_initialize(),
      federated_computation({{"state", at_server(Type())}, {"value", at_server(weights)}}, next)};
}

}  // namespace hansa::learning
