// The baseline without sharing: each client trains a model of its own.
#include <unordered_set>

#include "hansa/data/pooled.h"
#include "hansa/language/federated.h"
#include "hansa/learning/evaluation.h"
#include "hansa/learning/local_passes.h"
#include "hansa/learning/solo_training.h"
#include "hansa/program/algorithms/algorithms.h"
#include "hansa/run/model_algorithm.h"
#include "hansa/run/running_process.h"

namespace hansa::program {
namespace {

/// `(<W@SERVER,{B*}@CLIENTS,{state}@CLIENTS> -> <metrics=M@SERVER,clients={M}@CLIENTS>)`
Computation evaluation_of_own_models(const learning::Model& model, const learning::RoleRule& roles,
                                     const Type& state) {
  const Computation own =
      local_computation(Type::tuple({model.weights, state}), learning::own_model(model, roles));
  const auto evaluate = [&](const Traced& first, const Traced& batches, const Traced& states) {
    const Traced weights = federated_map(own, Traced::tuple({federated_broadcast(first), states}));
    const Traced totals =
        federated_map(learning::evaluation_pass(model), Traced::tuple({weights, batches}));
    return Traced{
        {"metrics", learning::sum_then_finalize(model)(totals)},
        {"clients",
         federated_map(local_computation(totals.type().member(), model.finalize), totals)}};
  };
  return federated_computation(
      Type::tuple(
          {at_server(model.weights), at_clients(Type::sequence(model.batch)), at_clients(state)}),
      evaluate, "evaluate");
}

class Local : public ModelAlgorithm {
 public:
  explicit Local(const Setup& setup)
      : ModelAlgorithm(setup),
        process_(setup, learning::build_local_training(model_, setup.options)),
        evaluation_(evaluation_of_own_models(measured_, setup.options.roles,
                                             process_.client_states()->type())) {}

  RoundResult train(int64_t round, const CallOptions& call) override {
    const Cohort cohort = setup_.draw(round);
    RoundResult result = process_.next(setup_.batches(cohort.clients, round), cohort.metrics, call);
    if (call.traffic != nullptr) *call.traffic = {};
    return result;
  }

  Evaluation evaluate(const data::ClientDataPtr& clients, bool per_client,
                      const CallOptions& call) override {
    std::vector<std::string> owners = client_states()->ids();
    if (owners.empty()) return ModelAlgorithm::evaluate(clients, per_client, call);
    // A saved model is measured with new examples in the place of the training clients.
    if (const data::ClientDataPtr& train = setup_.data.train; train != setup_.data.test) {
      owners.clear();
      for (size_t client = 0; client < train->size(); ++client) owners.push_back(train->id(client));
    }
    const Value batches = batches_for(std::move(owners), clients);
    const Value output = setup_.runtime.run(
        evaluation_,
        Value::tuple({model_weights(), batches, client_states()->cohort(batches.client_ids())}),
        call);
    Evaluation result{means_of(output["metrics"])};
    for (size_t position = 0; per_client && position < batches.size(); ++position) {
      result.clients.push_back({"", batches.client_ids()[position],
                                measurements_of(output["clients"].client(position))});
    }
    return result;
  }

  Value state() const override { return process_.state(); }
  void restore(const Value& state) override { process_.restore(state); }
  ClientStateStore* client_states() override { return process_.client_states(); }

 private:
  Value model_weights() const override { return process_.weights(); }
  void set_model_weights(const Value& weights) override { process_.set_weights(weights); }

  /// Each owner's examples among those of `clients` or, if none has any, all of them for each.
  Value batches_for(std::vector<std::string> owners, const data::ClientDataPtr& clients) const {
    // The pieces of a test set are nobody's, though their ids may be those of clients.
    if (clients != setup_.data.test || setup_.data.test_has_clients) {
      const std::unordered_set<std::string> known(owners.begin(), owners.end());
      std::vector<size_t> own;
      for (size_t client = 0; client < clients->size(); ++client) {
        if (known.contains(clients->id(client))) own.push_back(client);
      }
      if (!own.empty()) return data::cohort_batches(clients, std::move(own), evaluation_batching_);
    }
    Value all = Value::sequence(data::make_batches(data::pooled(*clients), evaluation_batching_),
                                clients->batch_type());
    return Value::clients(std::move(owners), [all](size_t /*position*/) { return all; });
  }

  RunningProcess process_;
  const Computation evaluation_;
};

}  // namespace

AlgorithmDef local_def() {
  return {"local",
          {},
          {.keeps_client_state = true,
           .aggregates_updates = false,
           .has_shared_model = false,
           .never_at_sites = "a site needs no coordinator to train alone",
           .never_private = "its clients' models get no noise"},
          [](const Setting&) -> AlgorithmMaker {
            return [](const Setup& setup) { return std::make_unique<Local>(setup); };
          }};
}

}  // namespace hansa::program
