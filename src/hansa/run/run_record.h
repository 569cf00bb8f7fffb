// Internal. What a run was, as run.json keeps it, and which runs a sweep has, as sweep.json does.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hansa/run/data_survey.h"
#include "hansa/run/identity.h"

namespace hansa::program {

/// By the file's name.
using Checksums = std::map<std::string, std::string>;

/// The round that `evaluate.best` chose.
struct BestRound {
  std::string column;
  int64_t round = 0;
  double value = 0;
};

struct RunRecord {
  /// Of a run that has finished.
  int64_t rounds_done() const { return stopped_after.value_or(rounds); }

  std::string hansa_version;
  int64_t rounds = 0;
  Identity identity;
  LabelSurvey labels;
  /// Of the results, once the run has finished. Version 1 has none.
  Checksums files;
  /// Once it has finished: if set, the model is that round's, and not the last's.
  std::optional<BestRound> best;
  /// The round in which its patience ran out.
  std::optional<int64_t> stopped_after;
};

/// Lines that tell whether a finished run stopped early, and which model it kept; none if it had no
/// such choice.
std::string describe_ending(const RunRecord& record);

/// Not set if the folder has no such file.
std::optional<RunRecord> read_run_record(const std::filesystem::path& folder);
void write_run_record(const std::filesystem::path& folder, const RunRecord& record);

/// The runs of a sweep that differ only in their seed.
struct SweepPoint {
  /// Such as "train.batch_size = 10". It is empty if the sweep has no grid.
  std::string name;
  /// Within the sweep's folder.
  std::vector<std::string> folders;
};

std::optional<std::vector<SweepPoint>> read_sweep_record(const std::filesystem::path& folder);
void write_sweep_record(const std::filesystem::path& folder, const std::vector<SweepPoint>& points);

}  // namespace hansa::program
