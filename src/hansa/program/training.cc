#include "hansa/program/training.h"

#include <chrono>
#include <numeric>

#include "hansa/base/random.h"
#include "hansa/learning/algorithms.h"
#include "hansa/learning/evaluation.h"
#include "hansa/program/classifier.h"
#include "hansa/program/sampling.h"
#include "hansa/runtime/runtime.h"

namespace hansa::program {
namespace {

/// Batches are large enough for GEMM, and small enough for a convolution's cache.
Value test_clients(const data::ClientDataPtr& test) {
  std::vector<size_t> everyone(test->size());
  std::iota(everyone.begin(), everyone.end(), size_t{0});
  return data::cohort_batches(test, std::move(everyone), {.batch_size = 50});
}

data::Federation read_data(const Experiment& settings) {
  const data::Federation outline = settings.data.read({.seed = settings.seed, .with_test = false});
  make_classifier(settings.model, outline);
  return settings.data.read(
      {.seed = settings.seed,
       .with_test = settings.evaluate_every > 0,
       .model_classes = learning::output_shape(outline.encoding.shape, settings.model.layers)[-1]});
}

size_t checked_cohort_size(const TrainSettings& train, size_t population) {
  const size_t cohort = train.clients_per_round.value_or(population);
  if (cohort > population) {
    throw ValueError("{}: a cohort of {} is larger than the population of {} clients",
                     train.clients_per_round_place, cohort, population);
  }
  return cohort;
}

Metrics to_metrics(const Value& means) {
  return {means["loss"].item<double>(), means["accuracy"].item<double>()};
}

std::vector<std::string> flagged_ids(const Value& flags) {
  std::vector<std::string> ids;
  for (size_t position = 0; position < flags.size(); ++position) {
    if (flags.client(position)["rejected"].item<bool>())
      ids.push_back(flags.client_ids()[position]);
  }
  return ids;
}

}  // namespace

struct Training::State {
  State(const Experiment& settings, int threads)
      : experiment(settings),
        runtime({.threads = threads, .seed = settings.seed}),
        splits(read_data(settings)),
        clients(splits.train),
        cohort_size(checked_cohort_size(settings.train, clients->size())),
        model(make_classifier(settings.model, splits)),
        process(learning::build_fed_avg(model, {.client_optimizer = settings.train.client_optimizer,
                                                .server_optimizer = settings.train.server_optimizer,
                                                .report = learning::ClientReport::kRejected})),
        server(runtime.run(process.initialize, std::nullopt, {.call_number = 0})) {
    if (splits.test) {
      evaluation = learning::build_evaluation(model);
      test = test_clients(splits.test);
    }
  }

  // Calls are numbered by their round, so that evaluating does not change what training draws.

  RoundResult train(int64_t round, const std::function<void(size_t, size_t)>& on_progress) {
    const uint64_t seed = experiment.seed;
    const Value batches =
        data::cohort_batches(clients, sample_cohort(clients->size(), cohort_size, seed, round),
                             {.batch_size = experiment.train.batch_size,
                              .epochs = experiment.train.local_epochs,
                              .shuffle_key = derive_key(derive_key(seed, "shuffle"), round)});
    const Value output = runtime.run(process.next, Value::tuple({server, batches}),
                                     {.call_number = round, .on_progress = on_progress});
    server = output["state"];
    return {.round = round,
            .train = to_metrics(output["metrics"]["client_work"]["train"]),
            .rejected = flagged_ids(output["clients"]),
            .update_refused =
                output["metrics"]["finalizer"]["update_non_finite"].item<int32_t>() != 0 &&
                output["metrics"]["client_work"]["train"]["examples"].item<int64_t>() > 0};
  }

  Metrics evaluate(int64_t round) {
    return to_metrics(runtime.run(*evaluation, Value::tuple({server["global_model_weights"], test}),
                                  {.call_number = round}));
  }

  const Experiment experiment;
  Runtime runtime;
  const data::Federation splits;
  const data::ClientDataPtr clients;
  const size_t cohort_size;
  const learning::Model model;
  const learning::LearningProcess process;
  Value server;
  std::optional<Computation> evaluation;
  Value test;
  int64_t rounds_done = 0;
};

Training::Training(const Experiment& experiment, int threads)
    : state_(std::make_unique<State>(experiment, threads)) {}

Training::~Training() = default;

bool Training::is_finished() const { return state_->rounds_done >= state_->experiment.rounds; }
const Value& Training::weights() const {
  return state_->server["global_model_weights"]["trainable"];
}
const data::ClientData& Training::clients() const { return *state_->clients; }
size_t Training::cohort_size() const { return state_->cohort_size; }
int Training::threads() const { return state_->runtime.threads(); }

RoundResult Training::run_round(const std::function<void(size_t, size_t)>& on_progress) {
  using Clock = std::chrono::steady_clock;
  const int64_t round = state_->rounds_done + 1;
  const Clock::time_point start = Clock::now();
  RoundResult result = with_context([&] { return fmt::format("round {}", round); },
                                    [&] { return state_->train(round, on_progress); });
  result.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  state_->rounds_done = round;

  const int64_t every = state_->experiment.evaluate_every;
  if (every > 0 && (round % every == 0 || is_finished())) {
    result.test = with_context([&] { return fmt::format("evaluation after round {}", round); },
                               [&] { return state_->evaluate(round); });
  }
  return result;
}

}  // namespace hansa::program
