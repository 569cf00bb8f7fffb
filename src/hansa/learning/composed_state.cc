#include "hansa/learning/composed_state.h"

#include <algorithm>

namespace hansa::learning::internal {
namespace {

Hparams joint_hparams(const Type& state_type, const Hparams& client, const Hparams& server) {
  const Computation get = federated_computation(state_type, [&](const Traced& state) {
    return Traced{{"client_work", client.get(state["client_work"])},
                  {"finalizer", server.get(state["finalizer"])}};
  });
  const auto set = [&](const Traced& state, const Traced& hparams) {
    return with_fields(state,
                       {{"client_work", client.set(state["client_work"], hparams["client_work"])},
                        {"finalizer", server.set(state["finalizer"], hparams["finalizer"])}});
  };
  return {get,
          federated_computation({{"state", state_type}, {"hparams", get.type().result()}}, set)};
}

}  // namespace

Traced with_fields(const Traced& whole, const std::vector<NamedTraced>& changes) {
  std::vector<NamedTraced> fields;
  for (const Field& field : whole.type().fields()) {
    const auto found = std::ranges::find(changes, field.name, &NamedTraced::name);
    fields.push_back({field.name, found == changes.end() ? whole[field.name] : found->value});
  }
  return Traced::structure(fields);
}

LearningProcess with_composed_state(const Computation& initialize, const Computation& next,
                                    const Hparams& of_client_work, const Hparams& of_finalizer) {
  const Type& state_type = initialize.type().result().member();
  return {initialize, next,
          federated_computation(state_type,
                                [](const Traced& state) { return state["global_model_weights"]; }),
          federated_computation(
              {{"state", state_type}, {"model_weights", state_type["global_model_weights"]}},
              [](const Traced& state, const Traced& weights) {
                return with_fields(state, {{"global_model_weights", weights}});
              }),
          joint_hparams(state_type, of_client_work, of_finalizer)};
}

}  // namespace hansa::learning::internal
