// The `[train]` table of an experiment.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "hansa/data/batches.h"
#include "hansa/learning/training_options.h"
#include "hansa/program/aggregator_settings.h"
#include "hansa/program/privacy_settings.h"
#include "hansa/program/setting.h"

namespace hansa::program {

class Algorithm;
struct Setup;
/// Internal.
using AlgorithmMaker = std::function<std::unique_ptr<Algorithm>(const Setup&)>;

struct TrainSettings {
  /// For the keys that are read once the model is known, and for messages.
  Setting table;
  std::string algorithm;
  AlgorithmMaker make_algorithm;
  /// Every client, if not set.
  std::optional<int64_t> clients_per_round;
  Sampling sampling = Sampling::kUniform;
  /// All but its `shuffle_key`.
  data::Batching batching;
  /// All but the aggregator and the roles.
  learning::TrainingOptions options;
  std::optional<AggregatorSettings> aggregator;
};

/// What the other tables have asked for, which not every algorithm can do.
struct Demands {
  bool privacy = false;
  bool attack = false;
};

TrainSettings read_train_settings(const Setting& table, const Demands& demands);

}  // namespace hansa::program
