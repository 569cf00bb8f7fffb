// Internal. What `Rounds` asks of a coordinator, whose clients are in other processes and may
// fail.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "hansa/run/round_result.h"
#include "hansa/runtime/runtime.h"

namespace hansa::program {

struct Setup;

class RemoteRounds {
 public:
  /// Trains the round on the cohort that `Setup::sample` then gives. If it throws, nothing has
  /// changed.
  using Train = std::function<RoundResult(hansa::internal::StageRunner* clients)>;

  virtual ~RemoteRounds() = default;

  /// Called once, before the algorithm is made. It may replace the sampler and the options.
  virtual void prepare(Setup& setup) = 0;
  /// Calls `train` until it succeeds.
  virtual RoundResult run_round(int64_t round, const Train& train) = 0;
  /// For `train` to call, if the sites are to run clients of their own. `task` is JSON that tells
  /// them how, and is the same in each round.
  virtual void hand_out(std::string task, std::vector<Tensor> parameters) = 0;
  /// Has the last word on the columns of the round that it has just run.
  virtual void amend(Metrics& metrics) const = 0;

  /// Its part of a checkpoint.
  virtual Value state() const = 0;
  virtual void restore(const Value& state) = 0;
};

}  // namespace hansa::program
