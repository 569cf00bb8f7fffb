// The rounds of a plan, one at a time. It writes no results and prints nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "hansa/run/plan.h"
#include "hansa/run/round_result.h"
#include "hansa/runtime/client_state_store.h"
#include "hansa/runtime/runtime.h"

namespace hansa::program {

class BestModel;

class Rounds {
 public:
  /// Makes the algorithm and its first weights. The plan's seed takes the place of the options'.
  /// With ranks, they call this, `run_round` and `evaluate` together.
  Rounds(Plan plan, const RuntimeOptions& options);
  ~Rounds();

  int64_t rounds_done() const;
  /// Whether it has done its rounds, or run out of patience.
  bool is_finished() const;
  /// Trains the next round, and evaluates if that is due. `on_progress` is as in `CallOptions`. If
  /// training throws, as `on_progress` may, the state is as it was.
  RoundResult run_round(const std::function<void(size_t done, size_t total)>& on_progress = {});

  /// The server's model: a flat struct of named tensors.
  Value weights() const;
  /// Internal. Null unless the plan asks for the best model.
  const BestModel* best() const;
  /// Throws a `ValueError` that names the tensor, unless the names and shapes are the model's. It
  /// takes all that model.safetensors may have.
  void set_weights(const Value& named);
  /// The metrics of the server's model on the test and validation data, as a round has them.
  RoundResult evaluate();
  /// Internal. Together. What the last round's result says of its model, soundness included.
  RoundResult assess();
  /// The model's outputs for a batch of features.
  Tensor predict(const Tensor& features);
  /// The same, for any structure of inputs and of outputs.
  Value predict(const Value& features);

  /// Settings that are valid but have no effect, or perhaps not the one that was meant.
  const std::vector<std::string>& warnings() const;

  /// All that later rounds depend on but the clients' states: nested structs of tensors, whose
  /// sizes may change from round to round. Cohorts depend only on the seed and the round.
  Value state() const;
  /// Null if clients keep no state.
  ClientStateStore* client_states();
  /// Goes on from what `state` gave after so many rounds.
  void restore(int64_t rounds_done, const Value& state);

  /// Internal. All ranks take rank 0's state, so only that one needs `restore`, `set_weights` and
  /// the clients' states. Together; the first round or evaluation otherwise calls it.
  void share_state();

  bool is_private() const;
  /// Whether `evaluate.personalize` has no other clients to measure.
  bool personalizes_on_training_clients() const;
  /// Whether the same experiment on the same files always gives the same model: it has neither
  /// secret noise nor real sites.
  bool repeats_exactly() const;
  /// Rounds whose results may have been seen, but that the restored state does not include. They
  /// count towards `epsilon`.
  void set_lost_rounds(int64_t rounds);

  const data::Federation& data() const;
  const std::optional<learning::Model>& model() const;
  /// On average, with Poisson sampling.
  size_t cohort_size() const;
  int threads() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hansa::program
