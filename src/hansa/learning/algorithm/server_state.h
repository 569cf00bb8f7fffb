// Internal. The part `client_work` of a process's state: all that the server keeps but for the
// weights, their optimizer and their aggregator.
#pragma once

#include <vector>

#include "hansa/learning/algorithm/ending.h"
#include "hansa/learning/algorithm/reductions.h"

namespace hansa::algorithm::internal {

/// It is `<rates,...>` if the round keeps anything by name. Otherwise it is what TFF's algorithms
/// have: the rates alone, or a tuple that ends with them if there are any.
class ServerState {
 public:
  /// All but the counts of rounds stay as they were unless the round is `accepted`.
  ServerState(const Session& session, const Symbol& accepted);

  /// Of the server's last piece. It has `reported`, and `rate`: `<learning_rate>` with a schedule,
  /// or `<>`.
  const Symbols& wanted() const { return wanted_; }

  Traced first(const Reductions& reductions) const;
  /// Gives the states of the means' own aggregators.
  std::vector<Traced> bind(Cutter& cutter, const Traced& state, const Reductions& reductions) const;
  /// From what `wanted` became, and those aggregators' next states.
  Traced next(const Traced& made, const std::vector<Traced>& own) const;
  /// They are the field `arguments` or, if the rates are all that there is, those.
  learning::Hparams hparams(const Type& state) const;

 private:
  Traced join(const Traced& slots, const std::vector<Traced>& own) const;

  const Session& session_;
  Slots slots_;
  /// Where those aggregators' states go among the slots.
  int64_t place_of_own_ = 0;
  Symbols wanted_;
};

}  // namespace hansa::algorithm::internal
