// Internal. A learning process with its state, and its clients' states, from round to round.
#pragma once

#include <optional>

#include "hansa/run/algorithm.h"

namespace hansa::program {

class RunningProcess {
 public:
  /// If the run is private, it checks the process, unless that `is_checked`.
  RunningProcess(const Setup& setup, learning::LearningProcess process, bool is_checked = false);

  /// One round. `cohort` has the metrics that follow the `train_` ones. If it throws, nothing has
  /// changed.
  RoundResult next(const Value& client_data, const Metrics& cohort, const CallOptions& call);
  /// From the `metrics` and any `clients` of a round's output.
  RoundResult describe(const Value& output, const Metrics& cohort) const;

  Value weights() const;
  void set_weights(const Value& weights);
  const Value& state() const { return state_; }
  void restore(const Value& state);
  /// Null if clients keep no state.
  ClientStateStore* client_states() { return store_ ? &*store_ : nullptr; }

 private:
  const Setup& setup_;
  const learning::LearningProcess process_;
  Value state_;
  std::optional<ClientStateStore> store_;
};

}  // namespace hansa::program
