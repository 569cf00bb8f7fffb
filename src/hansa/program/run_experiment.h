// An experiment from start to end, with progress, checkpoints and output files: what `hansa train`
// does. docs/runs.md describes the folder.
#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <memory>

#include "hansa/program/experiment.h"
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
};

enum class RunEnd { kFinished, kStopped };

/// Training left no model that is worth keeping.
class DivergedError : public ExecutionError {
 public:
  using ExecutionError::ExecutionError;
};

/// Checks all input before it touches the folder. An earlier run's files stay until the last round
/// is done, and then move to a folder beside this one, unless the new results hold all of theirs.
RunEnd run_experiment(const Experiment& experiment, const RunOptions& options, std::ostream& out,
                      std::ostream& warnings);

}  // namespace hansa::program
