// An experiment: the data, the model and how to train it. docs/experiments.md describes its file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hansa/program/settings/data_settings.h"
#include "hansa/program/settings/model_settings.h"
#include "hansa/program/settings/train_settings.h"
#include "hansa/run/plan.h"

namespace hansa::program {

struct Experiment {
  /// The whole file, after overrides.
  Setting settings;
  /// Keys the partition, the cohorts, the shuffles, the first weights and dropout.
  uint64_t seed = 0;
  int64_t rounds = 1;
  DataSettings data;
  ModelSettings model;
  TrainSettings train;
  std::optional<PrivacySettings> privacy;
  SimulationSettings simulate;
  std::optional<Attack> attack;
  EvaluateSettings evaluate;
  /// What evaluations report besides the model's own metrics.
  std::optional<MetricSettings> metrics;
  /// Internal. If set, the training clients are real sites, which it coordinates.
  std::shared_ptr<RemoteRounds> remote;
};

/// Reads the file, with overrides as `read_settings` takes them, and checks all that can be checked
/// without the data. An error names the file, the line and the key.
Experiment read_experiment(const std::filesystem::path& file,
                           const std::vector<std::string>& overrides = {});
/// `top` is a file's top table.
Experiment read_experiment(const Setting& top);
/// With `data`, if it is set, in place of `[data]`, which may then be absent.
Experiment read_experiment(const Setting& top, std::optional<DataSettings> data);
/// Internal.
Experiment read_experiment(const Setting& top, std::optional<DataSettings> data,
                           const Tracers& tracers);

/// Internal. Reads the data, and checks the experiment against it.
Plan make_plan(const Experiment& experiment);

}  // namespace hansa::program
