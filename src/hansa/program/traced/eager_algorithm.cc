#include "hansa/program/traced/eager_algorithm.h"

#include "hansa/language/federated.h"
#include "hansa/program/fit_model.h"
#include "hansa/run/model_algorithm.h"
#include "hansa/run/running_process.h"

namespace hansa::program {
namespace {

using KeyCheck = std::function<void(const std::vector<std::string>&)>;

class EagerAlgorithm : public ModelAlgorithm {
 public:
  EagerAlgorithm(const Setup& setup, EagerProcess process, KeyCheck check_keys)
      : ModelAlgorithm(setup, {process.own_weights}),
        process_(std::move(process)),
        running_(setup, process_.frame),
        check_keys_(std::move(check_keys)) {
    if (const Type& given = setup.data.train->batch_type();
        !model_.batch.is_assignable_from(given)) {
      fit_ = federated_computation(at_clients(Type::sequence(given)), [&](const Traced& batches) {
        return sequence_map(local_computation(given, fit_batch(given, model_.batch)), batches);
      });
    }
  }

  RoundResult train(int64_t round, const CallOptions& /*call*/) override {
    const Cohort cohort = setup_.draw(round);
    const Value batches = setup_.batches(cohort.clients, round);
    const std::vector<std::string>& ids = batches.client_ids();
    ClientStateStore* store = client_states();
    const EagerProcess::Round done = process_.next(
        round, state(), fit_ ? setup_.runtime.run(*fit_, batches, {.call_number = round}) : batches,
        store != nullptr ? std::optional(store->cohort(ids)) : std::nullopt);
    if (round == 1) check_keys_(with_common_keys(done.keys));
    if (store != nullptr) {
      store->discard();
      for (size_t place = 0; place < ids.size(); ++place)
        store->stage(ids[place], done.client_states.at(place));
      store->commit();
    }
    restore(done.state);
    std::vector<std::pair<std::string, Value>> output = {{"metrics", done.metrics}};
    if (!done.reports.empty()) output.emplace_back("clients", Value::clients(done.reports, ids));
    return running_.describe(Value::structure(std::move(output)), cohort.metrics);
  }

  Value state() const override { return running_.state(); }
  void restore(const Value& state) override { running_.restore(state); }
  ClientStateStore* client_states() override { return running_.client_states(); }

 private:
  Value model_weights() const override { return running_.weights(); }
  void set_model_weights(const Value& weights) override { running_.set_weights(weights); }

  const EagerProcess process_;
  RunningProcess running_;
  const KeyCheck check_keys_;
  std::optional<Computation> fit_;
};

}  // namespace

void check_may_be_eager(const Setup& setup) {
  const char* other = setup.privacy ? "[privacy]" : setup.attack ? "simulate.attack" : nullptr;
  if (other != nullptr)
    throw ValueError(
        "eager=True cannot go with {}, which needs the traced round; leave out one of the two",
        other);
}

std::unique_ptr<Algorithm> make_eager_algorithm(const Setup& setup, EagerProcess process,
                                                KeyCheck check_keys) {
  return std::make_unique<EagerAlgorithm>(setup, std::move(process), std::move(check_keys));
}

}  // namespace hansa::program
