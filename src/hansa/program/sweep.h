// One experiment over seeds and a grid of settings: what `hansa sweep` does.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <map>
#include <string>
#include <vector>

#include "hansa/program/run_experiment.h"
#include "hansa/program/traced/given.h"

namespace hansa::program {

/// The most runs in one sweep.
inline constexpr int64_t kSweepRuns = 10'000;

struct Sweep {
  struct OwnAlgorithm {
    decltype(Tracers::algorithm) trace;
    /// Whether it takes that key of `train.arguments`.
    std::function<bool(const std::string& name)> takes_argument;
  };

  /// An experiment, whose `[sweep]` table may have `seeds` and `grid`.
  std::filesystem::path file;
  /// As `read_settings` takes them.
  std::vector<std::string> overrides;
  /// Further axes of the grid, each KEY=VALUE,VALUE,... One replaces the file's with the same key.
  std::vector<std::string> grid;
  /// If set, the file's top table, in place of `file` and `overrides`.
  std::optional<Setting> settings;
  Given given;
  /// Further values for an axis `train.algorithm`, by name.
  std::map<std::string, OwnAlgorithm> algorithms;
};

/// Runs each point of the grid with each seed, in folders inside `options.folder`, after checking
/// all their settings. It always resumes, so a run that has finished is not repeated.
///
/// If a run fails, the others go on, and there is an `ExecutionError` at the end. That is a
/// `DivergedError` if none failed in another way, so that all results are this sweep's.
RunEnd run_sweep(const Sweep& sweep, const RunOptions& options, std::ostream& out,
                 std::ostream& warnings);

}  // namespace hansa::program
