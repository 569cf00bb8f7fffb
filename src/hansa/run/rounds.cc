#include "hansa/run/rounds.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <type_traits>
#include <unordered_map>

#include "hansa/base/profile.h"
#include "hansa/base/random.h"
#include "hansa/data/remote_clients.h"
#include "hansa/run/algorithm.h"
#include "hansa/run/best_model.h"
#include "hansa/run/divergence.h"
#include "hansa/run/memory.h"
#include "hansa/run/model_tensors.h"
#include "hansa/run/own_weights.h"
#include "hansa/run/personalizer.h"
#include "hansa/run/remote_rounds.h"
#include "hansa/run/sampling.h"
#include "hansa/runtime/ranks.h"

namespace hansa::program {
namespace {

using PerClient = EvaluateSettings::PerClient;

constexpr size_t kMostTrainClientsByDefault = 100;
constexpr size_t kClientsForTypicalLoss = 9;

void mark_public(Metrics& metrics, bool is_public = true) {
  for (Metric& metric : metrics.entries) metric.is_public = is_public;
}

/// The columns of training that follow from the settings, or from a count that had noise.
bool is_public_column(const Metric& metric) {
  return metric.name == "client_learning_rate" || metric.name == "clip" ||
         metric.name == "tree_agg_dpftrl_clip";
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

RuntimeOptions seeded(RuntimeOptions options, uint64_t seed) {
  options.seed = seed;
  return options;
}

void check_cohorts_may_be_chosen(const Plan& plan) {
  const char* problem = plan.privacy  ? "a private run's epsilon rests on its own sampling"
                        : plan.remote ? "a round at sites takes those that are there"
                        : !plan.traits.is_synchronous || !plan.traits.samples_clients
                            ? "this algorithm has no cohorts"
                            : nullptr;
  if (problem != nullptr) throw ValueError("the cohorts cannot be chosen, since {}", problem);
}

Sampler chosen_by(const CohortChooser& choose, const data::ClientDataPtr& clients) {
  const auto numbers = std::make_shared<std::unordered_map<std::string, size_t>>();
  for (size_t client = 0; client < clients->size(); ++client)
    numbers->emplace(clients->id(client), client);
  return [=](int64_t round) {
    std::vector<size_t> cohort;
    for (const std::string& id : choose(round, *clients)) {
      const auto found = numbers->find(id);
      if (found == numbers->end())
        throw ValueError("the chosen cohort has {:?}, which is no training client", id);
      cohort.push_back(found->second);
    }
    std::ranges::sort(cohort);
    if (const auto twice = std::ranges::adjacent_find(cohort); twice != cohort.end())
      throw ValueError("the chosen cohort has {:?} twice", clients->id(*twice));
    return cohort;
  };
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

struct Rounds::State {
  State(Plan plan, RuntimeOptions options)
      : runtime(seeded(std::move(options), plan.seed)), setup{std::move(plan), runtime} {
    check_model_fits(setup);
    const Cohorts cohorts{setup.sampling, setup.data.train->size(), setup.cohort_size, setup.seed};
    if (setup.choose_cohort || setup.sampling == Sampling::kChosen)
      check_cohorts_may_be_chosen(setup);
    if (setup.privacy) {
      setup.privacy_plan = &privacy.emplace(*setup.privacy, cohorts, setup.rounds);
      setup.sample = on_first_rank(privacy->sampler(), runtime.ranks());
      setup.options.aggregator = setup.around_private ? setup.around_private(privacy->aggregator())
                                                      : privacy->aggregator();
      note_privacy_risks(*setup.privacy);
    } else {
      setup.sample =
          setup.choose_cohort
              ? on_first_rank(chosen_by(setup.choose_cohort, setup.data.train), runtime.ranks())
              : make_sampler(cohorts);
    }
    if (setup.remote) setup.remote->prepare(setup);
    const auto make_algorithm = [&] {
      data::check_batching(setup.work, setup.data.train->batch_type());
      return setup.make_algorithm(setup);
    };
    algorithm = explaining_memory(
        [&] { return with_context([&] { return setup.algorithm_place; }, make_algorithm); });
    own_weights = settle_own_weights(setup, *algorithm);
    if (!setup.model) large_from_the_start = large_tensors();
    for (const std::string& name : algorithm->metric_names()) unmeasured.entries.push_back({name});
    if (setup.evaluate.personalize) prepare_personalizer();
    if (setup.evaluate.best) prepare_best();
  }

  template <typename Body>
  std::invoke_result_t<Body> explaining_memory(const Body& body) const {
    return program::explaining_memory(setup, algorithm.get(), body);
  }

  void prepare_best() {
    best.emplace(setup, evaluate(false, false).metrics);
    if (!best->column().starts_with("test_")) return;
    setup.warnings.push_back(setup.evaluate.best->place +
                             ": a model that is chosen on the test examples looks better on them "
                             "than it is; set data.validation_clients to hold some out");
  }

  void prepare_personalizer() {
    personalizer.emplace(setup, *setup.evaluate.personalize);
    if (personalizer->uses_training_clients()) {
      setup.warnings.push_back(
          setup.evaluate.personalize->place +
          ": with no test or validation clients, it measures on examples that were "
          "trained on; set data.validation_clients to hold some out");
    }
  }

  void note_privacy_risks(const PrivacySettings& settings) {
    if (settings.seed) {
      setup.warnings.push_back(
          settings.place +
          ".seed: whoever knows or guesses it can remove the noise; use it only "
          "for a replay");
    }
    if (const size_t clients = setup.data.train->size();
        settings.delta * static_cast<double>(clients) >= 1) {
      setup.warnings.push_back(fmt::format(
          "{}.delta: {} would allow a whole client of the {} to be given away; choose one well "
          "below 1/{}",
          settings.place, settings.delta, clients, clients));
    }
  }

  /// The training clients whose own metrics an evaluation gives.
  data::ClientDataPtr train_sample() const {
    const data::Federation& data = setup.data;
    const bool has_others =
        data.test_has_clients || data.validation || (data.test && !setup.traits.has_shared_model);
    const size_t count = std::min<size_t>(
        data.train->size(),
        setup.evaluate.train_clients.value_or(
            has_others ? 0 : std::min(setup.cohort_size, kMostTrainClientsByDefault)));
    if (count == 0) return nullptr;
    return data::subset(data.train, sample_cohort(data.train->size(), count,
                                                  derive_key(setup.seed, "evaluate"), 0));
  }

  /// Adds the clients to `result`. Calls are numbered by their round, so that evaluating does not
  /// change what training draws.
  Metrics measure(const char* split, const data::ClientDataPtr& clients, bool per_client,
                  RoundResult& result) {
    Evaluation evaluation = algorithm->evaluate(clients, per_client, {.call_number = rounds_done});
    for (ClientMetrics& client : evaluation.clients) {
      client.split = split;
      result.clients.push_back(std::move(client));
    }
    return evaluation.metrics;
  }

  void measure_own_data(RoundResult& result) {
    const ProfiledSpan span(Profile::Level::kRound, [] { return "evaluation"; });
    if (const data::ClientDataPtr sample = train_sample())
      measure("own_data", sample, true, result);
  }

  /// On all but the training clients' own examples.
  RoundResult evaluate(bool is_due, bool per_client) {
    std::optional<ProfiledSpan> span;
    if (is_due) span.emplace(Profile::Level::kRound, [] { return "evaluation"; });
    RoundResult result{.round = rounds_done};
    const data::Federation& data = setup.data;
    const bool has_test_rows = data.test_has_clients || !setup.traits.has_shared_model;
    result.metrics.append(is_due && data.test
                              ? measure("test", data.test, per_client && has_test_rows, result)
                              : unmeasured,
                          "test_");
    mark_public(result.metrics, !own_weights.show_in_test);
    if (data.validation) {
      Metrics metrics =
          is_due ? measure("validation", data.validation, per_client, result) : unmeasured;
      mark_public(metrics, !own_weights.show_in_validation);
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
    return result;
  }

  bool is_finished() const {
    return rounds_done >= setup.rounds || (best && best->is_out_of_patience());
  }

  /// Gives whether the round's model is the best so far.
  bool compare_with_best(const Metrics& evaluated, bool update_refused) {
    std::optional<BestModel::Candidate> better;
    // Only an overflow makes a private server refuse its update.
    if (best->is_beaten_by(evaluated) && !(privacy && update_refused)) {
      RoundResult verdict{.round = rounds_done};
      assess(evaluated, verdict);
      if (describe_unsound_model(verdict).empty())
        better = {rounds_done, *evaluated[best->column()], algorithm->weights()};
    }
    best->note_round(rounds_done, better);
    return better.has_value();
  }

  /// What is due after the round that was `trained`, which gets the verdict if it is the last.
  RoundResult evaluate_after(RoundResult& trained) {
    const EvaluateSettings& settings = setup.evaluate;
    const bool is_due = settings.every > 0 && (rounds_done % settings.every == 0 || is_finished());
    // "last" is for the model that the run ends with, and any may turn out to be the best.
    const bool follows_model = settings.per_client == PerClient::kLast;
    bool per_client = is_due && (settings.per_client == PerClient::kEvery ||
                                 (follows_model && (best || is_finished())));
    RoundResult measured = evaluate(is_due, per_client);
    if (best && !compare_with_best(measured.metrics, trained.update_refused) && follows_model)
      per_client = per_client && is_finished() && !best->kept();
    if (per_client) {
      measure_own_data(measured);
    } else {
      measured.clients.clear();
    }
    if (is_finished()) assess(measured.metrics, trained);
    return measured;
  }

  /// Sets `typical_loss` or `weights_overflow`.
  void assess(const Metrics& evaluated, RoundResult& result) {
    const data::Federation& data = setup.data;
    if (data.test ? own_weights.show_in_test : own_weights.show_in_validation) {
      // A verdict on such a loss would tell of it.
      result.weights_overflow = weights_overflow();
      return;
    }
    const std::optional<double> held_out = evaluated[data.test ? "test_loss" : "validation_loss"];
    if (held_out && *held_out < RoundResult::kSuspectLoss) return;
    const data::ClientDataPtr& clients = !privacy && !setup.remote ? data.train
                                         : data.test               ? data.test
                                                                   : data.validation;
    if (clients) measure_typical_loss(clients, result);
    if (privacy || setup.remote || !setup.model) result.weights_overflow = weights_overflow();
  }

  bool weights_overflow() const {
    return !std::ranges::includes(large_from_the_start, large_tensors());
  }

  /// The numbers of the trainable tensors with an element whose square is past float32.
  std::vector<size_t> large_tensors() const {
    std::vector<size_t> large;
    const Value weights = algorithm->weights();
    const size_t trainable =
        setup.model ? setup.model->weights["trainable"].leaf_count() : weights.size();
    for (size_t index = 0; index < trainable; ++index) {
      const Tensor& tensor = weights[index].tensor();
      if (tensor.dtype() == DType::kFloat32 &&
          std::ranges::any_of(tensor.values<float>(),
                              [](float x) { return !std::isfinite(x * x); })) {
        large.push_back(index);
      }
    }
    return large;
  }

  void measure_typical_loss(const data::ClientDataPtr& clients, RoundResult& result) {
    const data::ClientDataPtr sample = data::subset(
        clients, sample_cohort(clients->size(), std::min(clients->size(), kClientsForTypicalLoss),
                               derive_key(setup.seed, "typical"), 0));
    result.typical_loss =
        median_loss(algorithm->evaluate(sample, true, {.call_number = rounds_done}));
    if (result.typical_loss > RoundResult::kSuspectLoss)
      result.untrained_loss = median_loss(algorithm->evaluate_untrained(sample));
  }

  Runtime runtime;
  Setup setup;
  std::optional<PrivacyPlan> privacy;
  std::unique_ptr<Algorithm> algorithm;
  OwnWeights own_weights;
  std::optional<Personalizer> personalizer;
  std::optional<BestModel> best;
  /// Without a model, nothing else tells a constant, such as a mask, from a weight.
  std::vector<size_t> large_from_the_start;
  /// The metrics of an evaluation, without values.
  Metrics unmeasured;
  int64_t rounds_done = 0;
  int64_t lost_rounds = 0;
  bool is_shared = false;
};

Rounds::Rounds(Plan plan, const RuntimeOptions& options)
    : state_(std::make_unique<State>(std::move(plan), options)) {}

Rounds::~Rounds() = default;

int64_t Rounds::rounds_done() const { return state_->rounds_done; }
bool Rounds::is_finished() const { return state_->is_finished(); }
const BestModel* Rounds::best() const { return state_->best ? &*state_->best : nullptr; }
Value Rounds::weights() const { return state_->algorithm->weights(); }
void Rounds::set_weights(const Value& named) {
  state_->algorithm->set_weights(model() ? weights_among(*model(), named) : named);
}

const std::optional<learning::Model>& Rounds::model() const { return state_->setup.model; }

Tensor Rounds::predict(const Tensor& features) { return predict(Value(features)).tensor(); }
Value Rounds::predict(const Value& features) { return state_->algorithm->predict(features); }
const std::vector<std::string>& Rounds::warnings() const { return state_->setup.warnings; }
ClientStateStore* Rounds::client_states() { return state_->algorithm->client_states(); }
bool Rounds::is_private() const { return state_->privacy.has_value(); }
bool Rounds::personalizes_on_training_clients() const {
  return state_->personalizer && state_->personalizer->uses_training_clients();
}
bool Rounds::repeats_exactly() const {
  // Nothing tells whether the examples and the code of such clients are the same as before.
  const bool is_unseen =
      dynamic_cast<const data::internal::RemoteClients*>(data().train.get()) != nullptr;
  return !is_private() && !is_unseen && !state_->setup.choose_cohort;
}
void Rounds::set_lost_rounds(int64_t rounds) { state_->lost_rounds = rounds; }
const data::Federation& Rounds::data() const { return state_->setup.data; }
size_t Rounds::cohort_size() const { return state_->setup.cohort_size; }
int Rounds::threads() const { return state_->runtime.threads(); }

RoundResult Rounds::evaluate() {
  share_state();
  const bool per_client = state_->setup.evaluate.per_client != PerClient::kNever;
  return state_->explaining_memory([&] {
    RoundResult result = state_->evaluate(true, per_client);
    if (per_client) state_->measure_own_data(result);
    return result;
  });
}

RoundResult Rounds::assess() {
  RoundResult result = state_->setup.evaluate.every > 0 ? evaluate() : RoundResult();
  share_state();
  result.round = state_->rounds_done;
  state_->assess(result.metrics, result);
  return result;
}

Value Rounds::state() const {
  const double multiplier = is_private() ? state_->privacy->noise_multiplier() : 0;
  std::vector<std::pair<std::string, Value>> fields = {{"algorithm", state_->algorithm->state()},
                                                       {"noise_multiplier", multiplier}};
  if (const auto& remote = state_->setup.remote) fields.emplace_back("sites", remote->state());
  if (state_->best) fields.emplace_back("best", state_->best->state());
  // With it, a checkpoint gives each client's model without the algorithm.
  if (const auto& own = state_->own_weights.stored) fields.emplace_back(kOwnWeights, *own);
  return Value::structure(std::move(fields));
}

void Rounds::restore(int64_t rounds_done, const Value& state) {
  if (is_private()) state_->privacy->check_resumed(state["noise_multiplier"].item<double>());
  state_->algorithm->restore(state["algorithm"]);
  if (const auto& remote = state_->setup.remote) remote->restore(state["sites"]);
  if (state_->best) state_->best->restore(state["best"]);
  state_->rounds_done = rounds_done;
}

void Rounds::share_state() {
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

RoundResult Rounds::run_round(const std::function<void(size_t, size_t)>& on_progress) {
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
    return state_->explaining_memory([&] { return state_->algorithm->train(round, call); });
  };
  const std::shared_ptr<RemoteRounds>& remote = state_->setup.remote;
  RoundResult result =
      with_context([&] { return fmt::format("round {}", round); },
                   [&] { return remote ? remote->run_round(round, train) : train(nullptr); });
  result.round = round;
  result.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  state_->rounds_done = round;

  const auto evaluate = [&] { return state_->evaluate_after(result); };
  RoundResult evaluated =
      with_context([&] { return fmt::format("evaluation after round {}", round); },
                   [&] { return state_->explaining_memory(evaluate); });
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
