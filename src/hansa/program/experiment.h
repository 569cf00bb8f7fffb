// An experiment: the data, the model and how to train it. docs/experiments.md describes its file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hansa/program/data_settings.h"
#include "hansa/program/model_settings.h"
#include "hansa/program/personalizer.h"
#include "hansa/program/simulation_settings.h"
#include "hansa/program/train_settings.h"

namespace hansa::program {

/// A share of the population multiplies its updates by `scale`.
struct Attack {
  double fraction = 0;
  double scale = -1;
};

struct EvaluateSettings {
  enum class PerClient { kLast, kEvery, kNever };

  /// After every so many rounds, and after the last. Zero means never.
  int64_t every = 1;
  /// Which evaluations also give each client's metrics.
  PerClient per_client = PerClient::kLast;
  /// Those also cover so many training clients, on their own examples. By default, if neither the
  /// test nor the validation data has clients, as many as a cohort has, up to 100.
  std::optional<int64_t> train_clients;
  std::optional<PersonalizeSettings> personalize;
  /// What evaluations report besides the model's own metrics.
  std::optional<MetricSettings> metrics;
};

class RemoteRounds;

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

}  // namespace hansa::program
