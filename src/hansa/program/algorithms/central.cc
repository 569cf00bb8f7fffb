// The baseline without federation: one model trains on all clients' examples together.
#include <algorithm>

#include "hansa/base/random.h"
#include "hansa/data/pooled.h"
#include "hansa/learning/baselines.h"
#include "hansa/program/algorithms/algorithms.h"
#include "hansa/run/model_algorithm.h"
#include "hansa/run/running_process.h"

namespace hansa::program {
namespace {

class Central : public ModelAlgorithm {
 public:
  explicit Central(const Setup& setup)
      : ModelAlgorithm(setup),
        process_(setup, build(model_, algorithm::central(), setup.options).process) {}

  RoundResult train(int64_t round, const CallOptions& call) override {
    data::Batching batching = setup_.batching(round);
    if (batching.steps) {
      const auto cohort = static_cast<int64_t>(setup_.cohort_size);
      batching.steps = std::min(*batching.steps, INT64_MAX / cohort) * cohort;
    }
    const Value batches = Value::sequence(data::make_batches(examples_of(round), batching),
                                          setup_.data.train->batch_type());
    RoundResult result =
        process_.next(Value::clients({batches}, {"pooled"}), {{{"clients", 1}}}, call);
    if (call.traffic != nullptr) *call.traffic = {};
    return result;
  }

  Value state() const override { return process_.state(); }
  void restore(const Value& state) override { process_.restore(state); }
  ClientStateStore* client_states() override { return process_.client_states(); }

 private:
  Value model_weights() const override { return process_.weights(); }
  void set_model_weights(const Value& weights) override { process_.set_weights(weights); }

  /// As many as a cohort has on average, so that rounds compare with a federated run's. They are
  /// the next ones in an endless row of shuffled passes.
  data::Examples examples_of(int64_t round) {
    if (!all_) all_ = data::pooled(*setup_.data.train);
    const int64_t size = all_->rows.shape()[0];
    const auto seen_after = [&](int64_t rounds) {
      const auto population = static_cast<int64_t>(setup_.data.train->size());
      const int64_t turns = rounds * static_cast<int64_t>(setup_.cohort_size);
      return turns / population * size + turns % population * size / population;
    };
    std::vector<int64_t> rows;
    for (int64_t at = seen_after(round - 1), end = seen_after(round); at < end; ++at) {
      if (at / size != pass_) shuffle_for(at / size);
      rows.push_back(order_[at % size]);
    }
    return {all_->table, Tensor::vector(rows)};
  }

  void shuffle_for(int64_t pass) {
    order_ = all_->rows.to_vector<int64_t>();
    Random(derive_key(derive_key(setup_.seed, "pool"), pass)).shuffle(std::span(order_));
    pass_ = pass;
  }

  RunningProcess process_;
  /// Read for the first round, since a saved model is used without them.
  std::optional<data::Examples> all_;
  int64_t pass_ = -1;
  std::vector<int64_t> order_;
};

}  // namespace

AlgorithmDef central_def() {
  return {"central",
          {},
          {.aggregates_updates = false,
           .samples_clients = false,
           .never_at_sites = "it pools examples, and those stay at the sites",
           .never_private = "it pools the clients' examples"},
          [](const Setting&) -> AlgorithmMaker {
            return [](const Setup& setup) { return std::make_unique<Central>(setup); };
          }};
}

}  // namespace hansa::program
