#include "hansa/program/training.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "hansa/base/profile.h"
#include "hansa/base/random.h"
#include "hansa/program/algorithm.h"
#include "hansa/program/memory.h"
#include "hansa/program/remote_rounds.h"
#include "hansa/program/sampling.h"
#include "hansa/runtime/ranks.h"

namespace hansa::program {
namespace {

using PerClient = EvaluateSettings::PerClient;

constexpr size_t kMostTrainClientsByDefault = 100;
constexpr size_t kClientsForTypicalLoss = 9;

data::Federation read_data(const Experiment& experiment) {
  const ModelSettings& model = experiment.model;
  data::DataRequest request{.seed = experiment.seed,
                            .with_test = experiment.evaluate.every > 0,
                            .regression = model.loss == learning::Loss::kMeanSquaredError,
                            .model_classes = model.classes,
                            // A coordinator's own sample is public.
                            .is_private = experiment.privacy && !experiment.remote};
  if (!model.is_set()) request.regression.reset();
  try {
    return experiment.data.read(request);
  } catch (const std::bad_alloc&) {
    throw LimitError(
        "data.path: out of memory while reading {}; a format that is read a client at a time needs "
        "less",
        experiment.data.source.path.string());
  }
}

void mark_public(Metrics& metrics, bool is_public = true) {
  for (Metric& metric : metrics.entries) metric.is_public = is_public;
}

/// The columns of training that follow from the settings, or from a count that had noise.
bool is_public_column(const Metric& metric) {
  return metric.name == "client_learning_rate" || metric.name == "clip" ||
         metric.name == "tree_agg_dpftrl_clip";
}

size_t checked_cohort_size(const TrainSettings& train, size_t population) {
  const size_t cohort = train.clients_per_round.value_or(population);
  if (cohort > population) {
    const Setting* setting = train.table.find("clients_per_round");
    throw ValueError("{}: a cohort of {} is larger than the population of {} clients",
                     setting ? setting->place() : "train.clients_per_round", cohort, population);
  }
  return cohort;
}

std::optional<double> median_loss(const Evaluation& evaluation) {
  std::vector<double> losses;
  for (const ClientMetrics& client : evaluation.clients) {
    const std::optional<double> loss = client.metrics["loss"];
    if (loss && client.metrics["examples"] != 0.0)
      losses.push_back(std::isnan(*loss) ? INFINITY : *loss);
  }
  if (losses.empty()) return std::nullopt;
  std::ranges::sort(losses);
  return losses[(losses.size() - 1) / 2];
}

/// A private sample is drawn from the operating system, so each rank's would be another.
Sampler on_first_rank(const Sampler& sample, const std::shared_ptr<Ranks>& ranks) {
  if (!ranks) return sample;
  return [=](int64_t round) {
    const Value drawn = ranks->rank() == 0 ? Tensor::vector<uint64_t>(sample(round)) : Value();
    return ranks->broadcast(drawn).tensor().to_vector<uint64_t>();
  };
}

}  // namespace

struct Training::State {
  State(const Experiment& settings, int threads, std::shared_ptr<Ranks> ranks)
      : experiment(settings),
        runtime({.threads = threads, .seed = settings.seed, .ranks = std::move(ranks)}),
        setup{experiment, runtime, read_data(experiment)} {
    const TrainSettings& train = experiment.train;
    const size_t population = setup.data.train->size();
    setup.cohort_size = checked_cohort_size(train, population);
    setup.options = train.options;
    if (experiment.model.is_set()) {
      setup.model = make_model(experiment.model, setup.data);
      setup.options.roles = read_roles(train.table, *setup.model);
      check_model_fits(setup);
    }
    const Cohorts cohorts{train.sampling, population, setup.cohort_size, experiment.seed};
    if (train.aggregator) train.aggregator->check_cohort(setup.cohort_size);
    if (experiment.privacy) {
      privacy.emplace(*experiment.privacy, cohorts, experiment.rounds);
      setup.sample = on_first_rank(privacy->sampler(), runtime.ranks());
      setup.options.aggregator = train.aggregator
                                     ? train.aggregator->around_private(privacy->aggregator())
                                     : privacy->aggregator();
    } else {
      setup.sample = make_sampler(cohorts);
      if (train.aggregator) setup.options.aggregator = train.aggregator->factory;
    }
    if (experiment.remote) experiment.remote->prepare(setup);
    const auto make_algorithm = [&] {
      data::check_batching(train.batching, setup.data.train->batch_type());
      return train.make_algorithm(setup);
    };
    algorithm = explaining_memory(
        setup, [&] { return with_context([&] { return train.table.place(); }, make_algorithm); });
    for (const std::string& name : algorithm->metric_names()) unmeasured.entries.push_back({name});
    if (experiment.evaluate.personalize)
      personalizer.emplace(setup, *experiment.evaluate.personalize);
    warnings = setup.data.warnings;
    note_idle_settings();
    if (experiment.privacy) note_privacy_risks(*experiment.privacy);
  }

  void note_privacy_risks(const PrivacySettings& settings) {
    if (settings.seed) {
      warnings.push_back(settings.place +
                         ".seed: whoever knows or guesses it can remove the noise; use it only "
                         "for a replay");
    }
    if (const size_t clients = setup.data.train->size();
        settings.delta * static_cast<double>(clients) >= 1) {
      warnings.push_back(fmt::format(
          "{}.delta: {} would allow a whole client of the {} to be given away; choose one well "
          "below 1/{}",
          settings.place, settings.delta, clients, clients));
    }
  }

  void note_idle_settings() {
    const TrainSettings& train = experiment.train;
    if (train.algorithm == "fed_sgd" && train.table.find("client_optimizer") != nullptr) {
      warnings.push_back(train.table["client_optimizer"].place() +
                         ": fed_sgd has no client optimizer; the server's takes the only step");
    }
    if (train.table.find("local") != nullptr && algorithm->client_states() != nullptr &&
        setup.data.test && !setup.data.test_has_clients) {
      warnings.push_back(train.table["local"].place() +
                         ": the test examples belong to no client, so they meet the local tensors "
                         "untrained; the metrics of each client use its own");
    }
    if (personalizer && personalizer->uses_training_clients()) {
      warnings.push_back(experiment.evaluate.personalize->place +
                         ": with no test or validation clients, it measures on examples that were "
                         "trained on; set data.validation_clients to hold some out");
    }
  }

  /// The training clients whose own metrics an evaluation gives.
  data::ClientDataPtr train_sample() const {
    const data::Federation& data = setup.data;
    const bool has_others = data.test_has_clients || data.validation;
    const size_t count = std::min<size_t>(
        data.train->size(),
        experiment.evaluate.train_clients.value_or(
            has_others ? 0 : std::min(setup.cohort_size, kMostTrainClientsByDefault)));
    if (count == 0) return nullptr;
    return data::subset(data.train, sample_cohort(data.train->size(), count,
                                                  derive_key(experiment.seed, "evaluate"), 0));
  }

  /// Calls are numbered by their round, so that evaluating does not change what training draws.
  RoundResult evaluate(bool is_due, bool per_client) {
    const ProfiledSpan span(Profile::Level::kRound, [] { return "evaluation"; });
    RoundResult result{.round = rounds_done};
    const auto measure = [&](const char* split, const data::ClientDataPtr& clients, bool each) {
      Evaluation evaluation = algorithm->evaluate(clients, each, {.call_number = rounds_done});
      for (ClientMetrics& client : evaluation.clients) {
        client.split = split;
        result.clients.push_back(std::move(client));
      }
      return evaluation.metrics;
    };
    const data::Federation& data = setup.data;
    result.metrics.append(is_due && data.test
                              ? measure("test", data.test, per_client && data.test_has_clients)
                              : unmeasured,
                          "test_");
    mark_public(result.metrics);
    if (data.validation) {
      Metrics metrics = is_due ? measure("validation", data.validation, per_client) : unmeasured;
      mark_public(metrics);
      result.metrics.append(metrics, "validation_");
    }
    if (personalizer) {
      RoundResult own{.metrics = is_due ? Metrics() : personalizer->unmeasured()};
      if (is_due)
        personalizer->evaluate(algorithm->weights(), per_client, {.call_number = rounds_done}, own);
      mark_public(own.metrics, !personalizer->uses_training_clients());
      result.metrics.append(own.metrics);
      result.clients.insert(result.clients.end(), own.clients.begin(), own.clients.end());
    }
    if (is_due && per_client) {
      if (const data::ClientDataPtr sample = train_sample()) measure("own_data", sample, true);
    }
    return result;
  }

  /// Sets `typical_loss` or `weights_overflow`.
  void assess(const Metrics& evaluated, RoundResult& result) {
    const data::Federation& data = setup.data;
    const std::optional<double> held_out = evaluated[data.test ? "test_loss" : "validation_loss"];
    if (held_out && *held_out < RoundResult::kSuspectLoss) return;
    const data::ClientDataPtr& clients = !privacy && !experiment.remote ? data.train
                                         : data.test                    ? data.test
                                                                        : data.validation;
    if (clients) measure_typical_loss(clients, result);
    if (privacy || experiment.remote) result.weights_overflow = weights_overflow();
  }

  bool weights_overflow() const {
    if (!setup.model) return false;
    const Value weights = algorithm->weights();
    for (size_t index = 0; index < setup.model->weights["trainable"].leaf_count(); ++index) {
      const Tensor& tensor = weights[index].tensor();
      if (tensor.dtype() == DType::kFloat32 &&
          std::ranges::any_of(tensor.values<float>(), [](float x) { return std::isinf(x * x); })) {
        return true;
      }
    }
    return false;
  }

  void measure_typical_loss(const data::ClientDataPtr& clients, RoundResult& result) {
    const data::ClientDataPtr sample = data::subset(
        clients, sample_cohort(clients->size(), std::min(clients->size(), kClientsForTypicalLoss),
                               derive_key(experiment.seed, "typical"), 0));
    result.typical_loss =
        median_loss(algorithm->evaluate(sample, true, {.call_number = rounds_done}));
    if (result.typical_loss > RoundResult::kSuspectLoss)
      result.untrained_loss = median_loss(algorithm->evaluate_untrained(sample));
  }

  const Experiment experiment;
  Runtime runtime;
  Setup setup;
  std::optional<PrivacyPlan> privacy;
  std::unique_ptr<Algorithm> algorithm;
  std::optional<Personalizer> personalizer;
  /// The metrics of an evaluation, without values.
  Metrics unmeasured;
  std::vector<std::string> warnings;
  int64_t rounds_done = 0;
  int64_t lost_rounds = 0;
  bool is_shared = false;
};

Experiment with_first_defaults(Experiment experiment) {
  experiment.data.read = [read = experiment.data.read](DataRequest request) {
    request.is_private = false;
    return read(request);
  };
  return experiment;
}

Training::Training(const Experiment& experiment, int threads, std::shared_ptr<Ranks> ranks)
    : state_(std::make_unique<State>(experiment, threads, std::move(ranks))) {}

Training::~Training() = default;

int64_t Training::rounds_done() const { return state_->rounds_done; }
bool Training::is_finished() const { return state_->rounds_done >= state_->experiment.rounds; }
Value Training::weights() const { return state_->algorithm->weights(); }
void Training::set_weights(const Value& named) { state_->algorithm->set_weights(named); }
Tensor Training::predict(const Tensor& features) { return state_->algorithm->predict(features); }
const std::vector<std::string>& Training::warnings() const { return state_->warnings; }
ClientStateStore* Training::client_states() { return state_->algorithm->client_states(); }
bool Training::is_private() const { return state_->privacy.has_value(); }
bool Training::personalizes_on_training_clients() const {
  return state_->personalizer && state_->personalizer->uses_training_clients();
}
bool Training::repeats_exactly() const { return !is_private() && !state_->experiment.remote; }
void Training::set_lost_rounds(int64_t rounds) { state_->lost_rounds = rounds; }
const data::Federation& Training::data() const { return state_->setup.data; }
size_t Training::cohort_size() const { return state_->setup.cohort_size; }
int Training::threads() const { return state_->runtime.threads(); }

RoundResult Training::evaluate() {
  share_state();
  return state_->evaluate(true, state_->experiment.evaluate.per_client != PerClient::kNever);
}

RoundResult Training::assess() {
  RoundResult result = state_->experiment.evaluate.every > 0 ? evaluate() : RoundResult();
  share_state();
  result.round = state_->rounds_done;
  state_->assess(result.metrics, result);
  return result;
}

Value Training::state() const {
  const double multiplier = is_private() ? state_->privacy->noise_multiplier() : 0;
  std::vector<std::pair<std::string, Value>> fields = {{"algorithm", state_->algorithm->state()},
                                                       {"noise_multiplier", multiplier}};
  if (const auto& remote = state_->experiment.remote) fields.emplace_back("sites", remote->state());
  return Value::structure(std::move(fields));
}

void Training::restore(int64_t rounds_done, const Value& state) {
  if (is_private()) state_->privacy->check_resumed(state["noise_multiplier"].item<double>());
  state_->algorithm->restore(state["algorithm"]);
  if (const auto& remote = state_->experiment.remote) remote->restore(state["sites"]);
  state_->rounds_done = rounds_done;
}

void Training::share_state() {
  const std::shared_ptr<Ranks>& ranks = state_->runtime.ranks();
  if (!ranks || state_->is_shared) return;
  const Value first =
      ranks->broadcast(Value::tuple({state_->rounds_done, state_->lost_rounds, state()}));
  if (ranks->rank() != 0) {
    restore(first[size_t{0}].item<int64_t>(), first[2]);
    set_lost_rounds(first[1].item<int64_t>());
  }
  if (ClientStateStore* store = client_states()) store->spread(*ranks);
  state_->is_shared = true;
}

RoundResult Training::run_round(const std::function<void(size_t, size_t)>& on_progress) {
  share_state();
  using Clock = std::chrono::steady_clock;
  const int64_t round = state_->rounds_done + 1;
  const Clock::time_point start = Clock::now();
  Traffic traffic;
  const auto train = [&](hansa::internal::StageRunner* elsewhere) {
    const ProfiledSpan span(Profile::Level::kRound, [] { return "training"; });
    traffic = {};
    const CallOptions call{.call_number = round,
                           .on_progress = on_progress,
                           .traffic = &traffic,
                           .elsewhere = elsewhere};
    return explaining_memory(state_->setup, [&] { return state_->algorithm->train(round, call); });
  };
  const std::shared_ptr<RemoteRounds>& remote = state_->experiment.remote;
  RoundResult result =
      with_context([&] { return fmt::format("round {}", round); },
                   [&] { return remote ? remote->run_round(round, train) : train(nullptr); });
  result.round = round;
  result.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  state_->rounds_done = round;

  const EvaluateSettings& settings = state_->experiment.evaluate;
  const bool is_due = settings.every > 0 && (round % settings.every == 0 || is_finished());
  const bool per_client = settings.per_client == PerClient::kEvery ||
                          (settings.per_client == PerClient::kLast && is_finished());
  const auto evaluate = [&] {
    RoundResult measured = state_->evaluate(is_due, per_client);
    if (is_finished()) state_->assess(measured.metrics, result);
    return measured;
  };
  RoundResult evaluated =
      with_context([&] { return fmt::format("evaluation after round {}", round); },
                   [&] { return explaining_memory(state_->setup, evaluate); });
  result.clients.insert(result.clients.end(), evaluated.clients.begin(), evaluated.clients.end());

  std::vector<Metric>& columns = result.metrics.entries;
  std::vector<Metric>& middle = evaluated.metrics.entries;
  for (Metric& column : columns) column.is_public = is_public_column(column);
  if (is_private())
    middle.push_back({"epsilon", state_->privacy->epsilon(round, state_->lost_rounds), true});
  const auto after_train = std::ranges::find_if(
      columns, [](const Metric& metric) { return !metric.name.starts_with("train_"); });
  columns.insert(after_train, middle.begin(), middle.end());
  result.metrics.append({{{"bytes_down", traffic.down},
                          {"bytes_up", traffic.up},
                          {"rejected", result.rejected.size()},
                          {"degenerate", result.empty || result.update_refused}}});
  if (remote) remote->amend(result.metrics);
  return result;
}

}  // namespace hansa::program
