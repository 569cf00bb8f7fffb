#include "hansa/run/own_models.h"

#include <numeric>
#include <unordered_set>

#include "hansa/data/pooled.h"
#include "hansa/language/federated.h"
#include "hansa/learning/evaluation.h"
#include "hansa/learning/local_passes.h"
#include "hansa/run/model_algorithm.h"

namespace hansa::program {
namespace {

/// `(<S@SERVER,{B*}@CLIENTS,{C}@CLIENTS> -> <metrics=M@SERVER,clients={M}@CLIENTS>)`
Computation evaluation_of(const learning::Model& model, const Computation& own_weights,
                          bool per_client) {
  const auto evaluate = [&](const Traced& state, const Traced& batches, const Traced& kept) {
    const Traced totals = federated_map(learning::evaluation_pass(model),
                                        Traced::tuple({own_weights(state, kept), batches}));
    std::vector<NamedTraced> results = {{"metrics", learning::sum_then_finalize(model)(totals)}};
    if (per_client) {
      results.push_back(
          {"clients",
           federated_map(local_computation(totals.type().member(), model.finalize), totals)});
    }
    return Traced::structure(results);
  };
  const Type& states = *own_weights.type().parameter();
  return federated_computation(
      Type::tuple({states[0], at_clients(Type::sequence(model.batch)), states[1]}), evaluate,
      "evaluate");
}

}  // namespace

OwnModels::OwnModels(const Setup& setup, const Computation& own_weights)
    : setup_(setup),
      evaluations_{evaluation_of(*setup.measured_model, own_weights, false),
                   evaluation_of(*setup.measured_model, own_weights, true)} {}

std::optional<Value> OwnModels::batches_for(ClientStateStore& store,
                                            const data::ClientDataPtr& clients) const {
  const data::Batching batching = evaluation_batching(setup_);
  // The pieces of a test set are nobody's, though their ids may be those of clients.
  const bool is_nobodys = clients == setup_.data.test && !setup_.data.test_has_clients;
  std::vector<size_t> own(is_nobodys ? 0 : clients->size());
  std::iota(own.begin(), own.end(), size_t{0});
  if (setup_.traits.has_shared_model)
    return own.empty() ? std::nullopt : std::optional(cohort_batches(clients, own, batching));

  std::vector<std::string> owners = store.ids();
  if (owners.empty()) return std::nullopt;
  // A saved model is measured with new examples in the place of the training clients.
  if (const data::ClientDataPtr& train = setup_.data.train; train != setup_.data.test) {
    owners.clear();
    for (size_t client = 0; client < train->size(); ++client) owners.push_back(train->id(client));
  }
  const std::unordered_set<std::string> known(owners.begin(), owners.end());
  std::erase_if(own, [&](size_t client) { return !known.contains(clients->id(client)); });
  if (!own.empty()) return cohort_batches(clients, std::move(own), batching);
  const Value all =
      Value::sequence(data::make_batches(data::pooled(*clients), batching), clients->batch_type());
  return Value::clients(std::move(owners), [all](size_t /*position*/) { return Value(all); });
}

std::optional<Evaluation> OwnModels::evaluate(const Value& state, ClientStateStore& store,
                                              const data::ClientDataPtr& clients, bool per_client,
                                              const CallOptions& call) const {
  const std::optional<Value> batches = batches_for(store, clients);
  if (!batches) return std::nullopt;
  const Value output = setup_.runtime.run(
      evaluations_[per_client ? 1 : 0],
      Value::tuple({state, *batches, store.cohort(batches->client_ids())}), call);
  Evaluation result{means_of(output["metrics"])};
  for (size_t position = 0; per_client && position < batches->size(); ++position) {
    result.clients.push_back(
        {"", batches->client_ids()[position], measurements_of(output["clients"].client(position))});
  }
  return result;
}

}  // namespace hansa::program
