// How a run is carried out. None of it changes what a round does with its cohort.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>

#include "hansa/run/plan.h"
#include "hansa/run/round_result.h"
#include "hansa/runtime/runtime.h"

namespace hansa::program {

struct RunOptions {
  /// Gets metrics.csv, model.safetensors and the rest.
  std::filesystem::path folder;
  /// Zero means the cores that the process may use.
  int threads = 0;
  /// Whether progress goes to a terminal, and so may have a live line.
  bool live = false;
  /// Whether to go on from the folder's newest checkpoint, if it has one.
  bool resume = false;
  /// Asked before each round and often during it, by one thread at a time. Once it gives true,
  /// the round under way is dropped, and the run saves a checkpoint and returns.
  std::function<bool()> should_stop;
  /// If set, all ranks run the experiment together, and only rank 0 prints and uses the folder. The
  /// others ask `should_stop` only between rounds.
  std::shared_ptr<Ranks> ranks;
  EngineOptions engine;
  /// If set, it gives each round's clients, by their ids, in place of sampling. It is told the
  /// round, from 1, and the training clients. A private run, and one at sites, refuses it.
  CohortChooser choose_cohort;
  /// Sees each round once it is in the logs, with what the folder shows of it, and the weights. If
  /// it throws, the run saves a checkpoint first.
  std::function<void(const RoundResult& result, const Value& weights)> on_round;
};

enum class RunEnd { kFinished, kStopped };

/// Training left no model that is worth keeping.
class DivergedError : public ExecutionError {
 public:
  using ExecutionError::ExecutionError;
};

inline constexpr int64_t kAllCheckpoints = INT64_MAX;

/// Internal. What a run saves and shows.
struct RunSettings {
  /// A checkpoint is due after every so many rounds, unless this is zero.
  int64_t checkpoint_every = 0;
  /// It is also due so long after the last. This may be infinite.
  double checkpoint_seconds = 0;
  /// `kAllCheckpoints` is more than any run has.
  int64_t checkpoints_kept = 0;
  bool tensorboard = false;
  bool label_distribution = false;
  /// Whether the run shows only what its epsilon covers.
  bool withholds = false;
  /// Whether it then writes the rest to a file of its own.
  bool diagnostics = false;
};

}  // namespace hansa::program
