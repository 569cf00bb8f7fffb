// What the folders of runs and sweeps hold, as a report needs it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hansa/run/run_record.h"

namespace hansa::report {

/// One metric of each client, in the round of the run's best model, or else in the last that
/// measured any.
struct ClientScores {
  struct Entry {
    std::string id;
    double value = 0;
  };

  /// "accuracy" or, if there is none, "loss".
  std::string metric;
  int64_t round = 0;
  std::vector<Entry> entries;
};

struct RunResults {
  int64_t rounds() const { return std::ssize(columns.at("round")); }

  /// The round of its best model, if it kept one.
  std::optional<int64_t> best_round() const;

  bool is_finished = false;
  bool has_diverged = false;
  /// Whether metrics.csv is not as the run wrote it.
  bool is_edited = false;
  /// Not set for a folder with nothing but metrics.csv.
  std::optional<program::RunRecord> record;
  /// Those of metrics.csv, with NaN for an empty cell.
  std::map<std::string, std::vector<double>> columns;
  /// By split.
  std::map<std::string, ClientScores> clients;
};

/// One run, or the seeds of one point of a sweep.
struct Group {
  std::string name;
  std::vector<RunResults> runs;
};

/// Each folder is a run's or a sweep's; runs may still be going on. Throws a `ValueError` that
/// names the place if one has no results, or a file is damaged.
std::vector<Group> read_results(const std::vector<std::filesystem::path>& folders);

}  // namespace hansa::report
