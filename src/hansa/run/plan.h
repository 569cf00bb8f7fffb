// All that a run is made of. An experiment file is one way to a plan, and objects from Python are
// another.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hansa/data/federation.h"
#include "hansa/learning/training_options.h"
#include "hansa/run/privacy_plan.h"
#include "hansa/run/simulation.h"

namespace hansa::program {

/// What a run, and what serves it at sites, may ask of its algorithm.
struct Traits {
  bool needs_model = true;
  /// If not, it only measures the model.
  bool trains = true;
  /// Whether a round is one call on one cohort.
  bool is_synchronous = true;
  bool has_client_optimizer = true;
  /// Whether clients keep a state even if no tensor is local.
  bool keeps_client_state = false;
  /// Whether they keep their local tensors from round to round.
  bool keeps_local_tensors = true;
  /// Whether its program holds the number of clients.
  bool depends_on_population = false;
  /// Whether a client's update is all that training needs of it.
  bool sends_only_updates = false;
  bool applies_attack = false;
  /// Whether the server makes the model from the clients' updates.
  bool aggregates_updates = true;
  /// If not, each client has a model of its own, and the server's is of no use by itself.
  bool has_shared_model = true;
  /// Whether a client is measured with a model of its own, with or without a shared one.
  bool has_own_models = false;
  /// If not, it trains on examples, whoever they belong to.
  bool samples_clients = true;
  /// Whether a round gives each client's metrics unless it is told not to.
  bool reports_each_client = false;
  /// Why it can never run at sites.
  const char* never_at_sites = nullptr;
  /// Why it can never be private, if that is known before it is traced.
  const char* never_private = nullptr;
};

struct PersonalizeSettings {
  /// At most so many: of the validation clients, else the test ones, else the training ones.
  int64_t clients = 100;
  int64_t epochs = 1;
  /// If not set, those of training.
  std::optional<int64_t> batch_size;
  std::optional<learning::Optimizer> optimizer;
  /// For messages.
  std::string place = "evaluate.personalize";
};

/// A share of the population multiplies its updates by `scale`.
struct Attack {
  double fraction = 0;
  double scale = -1;
};

/// A run keeps the model of the round in which a column of its evaluation was best.
struct BestSettings {
  std::string column;
  /// If not set, it follows from the metric.
  std::optional<bool> wants_highest;
  /// If set, the run ends after so many evaluations in a row that were no better.
  std::optional<int64_t> patience;
  /// For messages.
  std::string place = "evaluate.best";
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
  std::optional<BestSettings> best;
};

/// From the round and the training clients to the ids of some of them.
using CohortChooser =
    std::function<std::vector<std::string>(int64_t round, const data::ClientData& clients)>;

class Algorithm;
class RemoteRounds;
struct Setup;
using AlgorithmMaker = std::function<std::unique_ptr<Algorithm>(const Setup&)>;

struct Plan {
  uint64_t seed = 0;
  int64_t rounds = 1;
  data::Federation data;
  std::optional<learning::Model> model;
  /// The same as evaluations use it, which may be with further metrics.
  std::optional<learning::Model> measured_model;

  AlgorithmMaker make_algorithm;
  Traits traits;
  /// A private run sets their aggregator.
  learning::TrainingOptions options;
  /// A client's local work, but for its `shuffle_key`.
  data::Batching work;
  Sampling sampling = Sampling::kUniform;
  /// On average, with Poisson sampling.
  size_t cohort_size = 0;
  CohortChooser choose_cohort;

  std::optional<PrivacySettings> privacy;
  /// If set, it puts further steps around the private aggregator.
  std::function<aggregators::Factory(const aggregators::Factory&)> around_private;
  SimulationSettings simulate;
  std::optional<Attack> attack;
  EvaluateSettings evaluate;
  /// If set, the training clients are real sites, which it coordinates.
  std::shared_ptr<RemoteRounds> remote;

  /// For messages: where the algorithm was set, and what most likely sets the model's size.
  std::string algorithm_place = "train";
  std::string size_place = "model";
  std::vector<std::string> warnings;
};

}  // namespace hansa::program
