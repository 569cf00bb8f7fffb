// Internal. What a run was, as run.json keeps it, and which runs a sweep has, as sweep.json does.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hansa/program/results/data_survey.h"
#include "hansa/program/setting.h"

namespace hansa::program {

/// All that must stay the same for a run to go on: the experiment's keys, such as
/// `model.layers[1].units`, with their values as text, and the fingerprints of the data.
using Identity = std::map<std::string, std::string>;

/// Its entries for the fingerprints.
inline constexpr const char* kTrainingData = "the training data";
inline constexpr const char* kTestData = "the test data";

/// It leaves out `rounds`, the tables that only say what to save, and the paths of the data.
Identity identify(const Setting& resolved, const data::Federation& data);

/// Such as "train.batch_size was 8, and is now 10"; empty if they are the same.
std::string describe_changes(const Identity& before, const Identity& now);

struct RunRecord {
  std::string hansa_version;
  int64_t rounds = 0;
  Identity identity;
  LabelSurvey labels;
};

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
