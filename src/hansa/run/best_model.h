// Internal. `evaluate.best` and `evaluate.patience`: which round's model a run keeps, and when it
// stops waiting for a better one.
#pragma once

#include <cstdint>
#include <optional>

#include "hansa/run/plan.h"
#include "hansa/run/round_result.h"
#include "hansa/types/value.h"

namespace hansa::program {

class BestModel {
 public:
  struct Candidate {
    int64_t round = 0;
    double value = 0;
    Value weights;
  };

  /// `columns` are those of an evaluation. Throws a `ValueError` unless the plan's column is among
  /// them, will be measured, may be shown, and has a direction.
  BestModel(const Plan& plan, const Metrics& columns);

  const std::string& column() const { return settings_.column; }
  /// Whether the column has a finite value there, which is better than the best so far.
  bool is_beaten_by(const Metrics& metrics) const;
  /// Call it after every round, with that round's model if it is better.
  void note_round(int64_t round, std::optional<Candidate> better);

  /// The model that the run keeps if it ends here. Not set until the column has had a value.
  const std::optional<Candidate>& kept() const { return closing_ ? closing_ : regular_; }
  /// The round whose model it keeps if it goes on and finds none better, or zero.
  int64_t round_to_beat() const { return regular_ ? regular_->round : 0; }
  bool is_out_of_patience() const { return is_out_of_patience_; }

  Value state() const;
  void restore(const Value& state);

 private:
  BestSettings settings_;
  int64_t every_;
  bool wants_highest_ = false;
  std::optional<Candidate> regular_;
  /// From a round that was evaluated only because it was the last. A longer run would not have
  /// seen it, so an extended one forgets it.
  std::optional<Candidate> closing_;
  bool is_out_of_patience_ = false;
};

}  // namespace hansa::program
