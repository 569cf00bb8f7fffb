#include "hansa/run/own_weights.h"

#include <unordered_set>

#include "hansa/formats/asset_references.h"
#include "hansa/formats/computation_format.h"
#include "hansa/language/federated.h"
#include "hansa/learning/compute.h"
#include "hansa/local/leafwise.h"
#include "hansa/run/model_algorithm.h"

namespace hansa::program {
namespace {

/// `(<W@SERVER,{C}@CLIENTS> -> {W}@CLIENTS)`, for clients that keep only local tensors.
Computation with_local_tensors(const Type& weights, const learning::Subset& local,
                               const Type& kept) {
  const auto merge = [&](const Symbols& in) {
    return local.replace(in[0],
                         leafwise::where(in[1]["trained"], in[1]["weights"], local.of(in[0])));
  };
  return federated_computation(
      Type::tuple({at_server(weights), at_clients(kept)}),
      [&](const Traced& shared, const Traced& own) {
        return learning::compute({federated_broadcast(shared), own}, merge);
      });
}

bool tests_training_clients(const data::Federation& data) {
  if (!data.test || !data.test_has_clients) return false;
  std::unordered_set<std::string> tested;
  for (size_t client = 0; client < data.test->size(); ++client)
    tested.insert(data.test->id(client));
  for (size_t client = 0; client < data.train->size(); ++client) {
    if (tested.contains(data.train->id(client))) return true;
  }
  return false;
}

std::vector<std::string> notes_on(const Setup& setup, bool has_local, bool has_own_tests) {
  const bool is_shared = setup.traits.has_shared_model;
  if (setup.remote) {
    // The coordinator tells of local tensors by itself.
    if (has_local && is_shared) return {};
    return {fmt::format(
        "the clients' own models stay at the sites, so the saved model and the coordinator's "
        "evaluations have only the server's weights{}",
        is_shared ? "" : ", which are of no use by themselves")};
  }
  std::vector<std::string> notes;
  if (!is_shared) {
    notes.emplace_back(
        "the clients share no model, so model.safetensors gets only the server's weights; their "
        "own models are in the checkpoints, for 'hansa evaluate' and 'hansa export --client'");
  }
  if (setup.data.test && setup.evaluate.every > 0 && !has_own_tests) {
    notes.push_back(fmt::format(
        "the test examples belong to no training client, so {}; to test each client's own model on "
        "examples like its own, {}",
        !is_shared  ? "each client's model meets all of them"
        : has_local ? "they meet the server's model, with the local tensors untrained"
                    : "they meet the server's model, and no client's own",
        setup.data.test_has_clients ? "give the training clients test examples"
                                    : "give the clients test examples, as data.test_at_clients "
                                      "does for a partition"));
  }
  return notes;
}

}  // namespace

OwnWeights settle_own_weights(Setup& setup, Algorithm& algorithm) {
  const auto warn = [&](const std::string& text) {
    setup.warnings.push_back(setup.algorithm_place + ": " + text);
  };
  const auto* with_model = dynamic_cast<const ModelAlgorithm*>(&algorithm);
  const Ownership known = with_model != nullptr ? with_model->ownership() : Ownership();
  if (!known.changes_weights && !known.own_weights) {
    warn(
        "the algorithm never changes server.weights, so the run measures and saves the first "
        "weights; assign to them, or name each client's own model with evaluate=");
  }
  const ClientStateStore* store = algorithm.client_states();
  if (store == nullptr || !setup.model) return {};
  std::optional<learning::Subset> local;
  if (setup.options.roles) local = learning::assign_roles(*setup.model, setup.options.roles).local;
  const bool has_local = local && !local->empty();
  if (!known.own_weights && !has_local) return {};

  Traits& traits = setup.traits;
  traits.has_own_models = true;
  traits.has_shared_model = traits.has_shared_model && known.changes_weights;
  const Computation own = known.own_weights
                              ? *known.own_weights
                              : with_local_tensors(setup.model->weights, *local, store->type());
  Assets assets;
  const std::string program = serialize_computation(without_assets(own.expr(), assets));
  OwnWeights result{
      Value::structure({{"program", program}, {"takes_state", known.own_weights.has_value()}})};
  const bool has_own_tests = tests_training_clients(setup.data);
  for (const std::string& note : notes_on(setup, has_local, has_own_tests)) warn(note);
  if (!setup.privacy || setup.remote) return result;
  result.show_in_test = setup.data.test && (has_own_tests || !traits.has_shared_model);
  result.show_in_validation = setup.data.validation && !traits.has_shared_model;
  if (result.show_in_test || result.show_in_validation) {
    warn(fmt::format(
        "the clients' own models get no noise, so epsilon does not cover their {} metrics, and "
        "only privacy.diagnostics shows those",
        !result.show_in_validation ? "test"
        : result.show_in_test      ? "test and validation"
                                   : "validation"));
  }
  return result;
}

bool has_own_weights(const Value& state) {
  for (size_t index = 0; index < state.size(); ++index) {
    if (state.name(index) == kOwnWeights) return true;
  }
  return false;
}

Value own_weights_in(const Value& state, const Value& weights, const Value& client,
                     Runtime& runtime) {
  const Value& stored = state[kOwnWeights];
  const Expr referring = deserialize_computation(stored["program"].item<std::string>());
  // Any that it has are the model's, whose file the caller has read.
  const Computation own(with_assets(referring, held_assets(assets_named_in(referring))));
  const Type& type = own.type().result().member();
  const Value server = stored["takes_state"].item<bool>()
                           ? state["algorithm"]
                           : unflatten(flatten(weights, type_of(weights)), type);
  const Value clients = Value::clients({""}, [=](size_t /*position*/) { return Value(client); });
  std::vector<std::string> names;
  names.reserve(weights.size());
  for (size_t index = 0; index < weights.size(); ++index) names.push_back(weights.name(index));
  return named_weights(runtime.run(own, Value::tuple({server, clients})).client(0), type, names);
}

}  // namespace hansa::program
