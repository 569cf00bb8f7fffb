// Internal. What `Rounds` asks of an algorithm.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hansa/run/plan.h"
#include "hansa/run/round_result.h"
#include "hansa/runtime/client_state_store.h"
#include "hansa/runtime/runtime.h"

namespace hansa::program {

/// Their shapes must be known.
int64_t bytes_of(const Type& tensors);

struct Cohort {
  /// By their numbers in `data.train`.
  std::vector<size_t> clients;
  /// `clients`, and what `[simulate]` adds.
  Metrics metrics;
};

/// It outlives the algorithm.
struct Setup : Plan {
  /// The clients that a round samples and that report back. Call it once a round.
  Cohort draw(int64_t round) const;
  /// What `[simulate]` needs to know of a client's work.
  Workload workload() const;
  /// The settings of local work, with that round's shuffle.
  data::Batching batching(int64_t round) const;
  /// Their batches for that round.
  Value batches(std::vector<size_t> cohort, int64_t round) const;

  Runtime& runtime;
  /// The clients that a round samples, before any drop out.
  Sampler sample;
  /// Null unless the run is private.
  const PrivacyPlan* privacy_plan = nullptr;
};

struct Evaluation {
  /// Such as `loss` and `accuracy`, without `examples`.
  Metrics metrics;
  /// Their `split` is left empty.
  std::vector<ClientMetrics> clients;
};

class Algorithm {
 public:
  virtual ~Algorithm() = default;

  /// `call` has the round's number. The result's metrics are the `train_` ones, then any others.
  /// `Rounds` adds the round, its time, the test metrics, the traffic and epsilon.
  virtual RoundResult train(int64_t round, const CallOptions& call) = 0;
  /// The names of the metrics that `evaluate` gives.
  virtual std::vector<std::string> metric_names() const = 0;
  virtual Evaluation evaluate(const data::ClientDataPtr& clients, bool per_client,
                              const CallOptions& call) = 0;
  /// Each client's metrics with a model that is drawn afresh; none if there is no such thing.
  virtual Evaluation evaluate_untrained(const data::ClientDataPtr& /*clients*/) { return {}; }

  // As in `Rounds`.
  virtual Value weights() const = 0;
  virtual void set_weights(const Value& named) = 0;
  virtual Value predict(const Value& features) = 0;
  virtual Value state() const = 0;
  virtual void restore(const Value& state) = 0;
  virtual ClientStateStore* client_states() { return nullptr; }
};

}  // namespace hansa::program
