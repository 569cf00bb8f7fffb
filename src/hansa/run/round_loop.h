// Internal. The rounds of one process, with their logs, their checkpoints and their ledger.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <iosfwd>

#include "hansa/run/checkpoint.h"
#include "hansa/run/options.h"
#include "hansa/run/progress.h"
#include "hansa/run/resume.h"

namespace hansa::program {

class RoundLoop {
 public:
  /// Makes the files of the folder's unfinished run those of `start`. `record` hides nothing.
  RoundLoop(const RunSettings& settings, const RunRecord& record, const RunFolder& folder,
            Rounds& training, Start start, std::ostream& warnings);

  int64_t rounds_saved() const { return rounds_saved_; }

  /// If it gives `kFinished`, the folder is ready for `RunFolder::finish`. Throws a `DivergedError`
  /// in place of that.
  RunEnd train(const RunOptions& options, Progress& progress);
  /// `record`, with how the finished run ended.
  RunRecord with_ending(RunRecord record) const;

 private:
  using Clock = std::chrono::steady_clock;

  double elapsed() const { return std::chrono::duration<double>(Clock::now() - began_).count(); }
  bool is_torn() const;
  RoundResult run_round(const RunOptions& options, Progress& progress);
  /// Gives what may be shown of it.
  RoundResult record(const RoundResult& result);
  void judge(const RoundResult& last);
  void fail_if_diverged() const;
  KeptCheckpoints kept_checkpoints() const;
  void prune() const;
  bool checkpoint_is_due() const;
  void saving_on_failure(const std::function<void()>& step);
  void save();

  const RunSettings& settings_;
  const RunRecord& record_;
  const RunFolder& folder_;
  Rounds& training_;
  int64_t rounds_spent_;
  int64_t rounds_saved_;
  std::ostream& warnings_;
  /// It is sound before the logs are written anew, since they may be what it was restored from.
  Journal journal_;
  RunLogs logs_;
  /// After the last round in the logs.
  Value state_ = training_.state();
  Value weights_ = training_.weights();
  const Clock::time_point began_ = Clock::now();
  const double began_on_the_wall_ = wall_time();
  double saved_at_ = 0;
  /// As `describe_divergence` gives it. No checkpoint is then saved, so resuming cannot finish it.
  std::string divergence_;
  /// The same, where an earlier round has left a model that is worth keeping.
  std::string late_divergence_;
};

}  // namespace hansa::program
