// The `[train]` table of an experiment.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hansa/data/batches.h"
#include "hansa/learning/training_options.h"
#include "hansa/program/settings/aggregator_settings.h"
#include "hansa/program/settings/setting.h"
#include "hansa/run/plan.h"

namespace hansa::program {

struct Tracers;
class Tracing;

struct TrainSettings {
  /// Whether its algorithm is no built-in one.
  bool has_own_process() const;
  bool keeps_local_tensors() const {
    return traits.trains && traits.keeps_local_tensors && table.find("local") != nullptr;
  }
  bool keeps_client_state() const { return traits.keeps_client_state || keeps_local_tensors(); }

  /// For the keys that are read once the model is known, and for messages.
  Setting table;
  std::string algorithm;
  Traits traits;
  AlgorithmMaker make_algorithm;
  /// Every client, if not set.
  std::optional<int64_t> clients_per_round;
  Sampling sampling = Sampling::kUniform;
  /// All but its `shuffle_key`.
  data::Batching batching;
  /// All but the aggregator and the roles.
  learning::TrainingOptions options;
  std::optional<AggregatorSettings> aggregator;
  /// Null unless the algorithm or the aggregator was written in Python.
  std::shared_ptr<Tracing> tracing;
};

/// What the other tables have asked for, which not every algorithm can do.
struct Demands {
  bool privacy = false;
  bool attack = false;
  /// The table `[simulate]`, if there is one.
  const Setting* simulate = nullptr;
};

/// Those of the algorithm that the table names.
Traits read_traits(const Setting& table);

/// The keys of `[train]` that an algorithm with these traits refuses, since they would do nothing.
std::vector<std::string> idle_keys(const Traits& traits);

TrainSettings read_train_settings(const Setting& table, const Demands& demands,
                                  const Tracers& tracers);

}  // namespace hansa::program
