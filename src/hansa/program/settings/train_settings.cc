#include "hansa/program/settings/train_settings.h"

#include "hansa/program/algorithms/algorithms.h"
#include "hansa/program/plain/settings.h"
#include "hansa/program/settings/kinds.h"
#include "hansa/program/settings/optimizer_settings.h"
#include "hansa/program/settings/privacy_settings.h"
#include "hansa/program/settings/simulation_settings.h"
#include "hansa/program/traced/tracing.h"

namespace hansa::program {
namespace {

using learning::ClientWeighting;

AlgorithmDef read_algorithm_kind(const Setting& table) {
  std::vector<Kind<AlgorithmDef>> kinds;
  for (const AlgorithmDef& kind : algorithm_defs()) {
    std::vector<std::string> keys = {"clients_per_round",
                                     "sampling",
                                     "local_epochs",
                                     "local_steps",
                                     "batch_size",
                                     "augment",
                                     "client_optimizer",
                                     "server_optimizer",
                                     "weighting",
                                     "class_weight",
                                     "precision",
                                     "aggregator",
                                     "local",
                                     "frozen",
                                     "per_client_metrics",
                                     "program"};
    keys.insert(keys.end(), kind.keys.begin(), kind.keys.end());
    kinds.push_back({kind.name, keys, [kind](const Setting&) { return kind; }});
  }
  return read_kind(table, kinds, "algorithm", "fed_avg");
}

AlgorithmDef own_process(const Setting& table, const Tracing& tracing) {
  std::vector<std::string> keys = {"clients_per_round", "sampling",   "local_epochs",
                                   "local_steps",       "batch_size", "augment",
                                   "aggregator",        "arguments",  "program"};
  keys.insert(keys.end(), option_keys().begin(), option_keys().end());
  for (const auto& [name, entry] : table.entries()) {
    if (std::ranges::count(keys, name) > 0) continue;
    entry.fail(
        fmt::format("an algorithm from Python has no use for this key; it takes {}", join(keys)));
  }
  if (const Setting* arguments = table.find("arguments")) arguments->entries();
  return {"an algorithm from Python", {}, tracing.traits(), [](const Setting&) {
            return AlgorithmMaker();
          }};
}

AlgorithmDef choose_algorithm(const Setting& table, const std::shared_ptr<Tracing>& tracing) {
  if (has_plain_clients(&table)) return plain_def(table);
  return tracing && tracing->has_process() ? own_process(table, *tracing)
                                           : read_algorithm_kind(table);
}

/// The table, unless the clients do their local work in a loop of their own.
Setting of_local_work(const Setting& table) {
  return has_plain_clients(&table) ? Setting() : table;
}

data::Batching read_batching(const Setting& table) {
  data::Batching batching{.epochs = table.get("local_epochs", 1).integer(1)};
  const Setting size = table.get("batch_size", 32);
  if (std::holds_alternative<std::string>(size.content())) {
    if (size.text() != "full")
      size.fail(fmt::format("expected a whole number or \"full\", got \"{}\"", size.text()));
    batching.batch_size = 0;
  } else {
    batching.batch_size = size.integer(1);
  }
  if (const Setting* steps = table.find("local_steps")) {
    batching.steps = steps->integer(1);
    if (batching.epochs != 1)
      steps->fail("local work is by steps or by epochs; remove local_epochs");
  }
  if (const Setting* augment = table.find("augment")) {
    augment->allow_keys({"crop", "flip"});
    batching.augmentation = {augment->get("crop", 0).integer(0),
                             augment->get("flip", false).boolean()};
  }
  return batching;
}

/// The same entries, in a table that notes no defaults for the resolved settings.
Setting unnoted(const Setting& table) { return {table.key(), table.origin(), table.entries()}; }

learning::TrainingOptions read_options(const Setting& table, const AlgorithmDef& kind,
                                       bool is_private) {
  const Traits& traits = kind.traits;
  const OptimizerSettings client =
      read_optimizer(of_local_work(table).get("client_optimizer", Setting::Table()), 0.01);
  // The defaults of keys that would be refused stay out of the resolved settings.
  const auto having = [&](const char* key) {
    return traits.aggregates_updates && std::ranges::count(kind.idle_keys, key) == 0 ? table
                                                                                     : Setting();
  };
  const Setting of_clients = traits.samples_clients ? table : Setting();
  const OptimizerSettings server =
      read_optimizer(having("server_optimizer").get("server_optimizer", Setting::Table()), 1.0);
  const Setting weighting =
      having("weighting").get("weighting", is_private ? "uniform" : "examples");
  const bool by_examples = weighting.choice({"examples", "uniform"}) == 0;
  if (is_private && by_examples) {
    weighting.fail(
        "with [privacy], weighting by examples would let one client count for more than the clip "
        "allows; set it to \"uniform\"");
  }
  return {.client_optimizer = client.optimizer,
          .server_optimizer = server.schedule
                                  ? learning::with_schedule(server.optimizer, server.schedule)
                                  : server.optimizer,
          .client_learning_rate = client.schedule,
          .weighting = by_examples ? ClientWeighting::kExamples : ClientWeighting::kUniform,
          .report = of_clients.get("per_client_metrics", traits.reports_each_client).boolean()
                        ? learning::ClientReport::kMetrics
                        : learning::ClientReport::kRejected};
}

}  // namespace

Traits read_traits(const Setting& table) {
  return choose_algorithm(table, Tracing::of(table, {})).traits;
}

std::vector<std::string> idle_keys(const Traits& traits) {
  std::vector<std::string> keys;
  if (!traits.aggregates_updates) keys = {"server_optimizer", "aggregator", "weighting", "local"};
  if (!traits.samples_clients) keys.insert(keys.end(), {"sampling", "per_client_metrics"});
  return keys;
}

bool TrainSettings::has_own_process() const { return tracing && tracing->has_process(); }

TrainSettings read_train_settings(const Setting& table, const Demands& demands,
                                  const Tracers& tracers) {
  const std::shared_ptr<Tracing> tracing = Tracing::of(table, tracers);
  const AlgorithmDef kind = choose_algorithm(table, tracing);
  if (demands.privacy && kind.traits.never_private != nullptr) {
    table["algorithm"].fail(
        fmt::format("{} cannot go with [privacy]: {}; use fed_avg, fed_prox or fed_sgd", kind.name,
                    kind.traits.never_private));
  }
  if (demands.attack && !kind.traits.applies_attack)
    (table.find("algorithm") != nullptr ? table["algorithm"] : table)
        .fail(fmt::format("{} cannot go with simulate.attack", kind.name));
  if (demands.simulate != nullptr && !kind.traits.samples_clients)
    demands.simulate->fail(fmt::format("{} has no clients to lose; remove this table", kind.name));
  for (const std::string& key : idle_keys(kind.traits)) {
    if (const Setting* setting = table.find(key)) {
      setting->fail(
          fmt::format("this has no effect on {}, whose only steps are those of "
                      "train.client_optimizer; remove this key",
                      kind.name));
    }
  }
  for (const std::string& key : kind.idle_keys) {
    const Setting* setting = table.find(key);
    if (setting != nullptr && !(key == "weighting" && setting->text() == "uniform"))
      setting->fail(fmt::format("{} has a rule of its own for this; remove this key", kind.name));
  }

  TrainSettings train{.table = table,
                      .algorithm = kind.name,
                      .traits = kind.traits,
                      .make_algorithm = kind.read(table),
                      .sampling = kind.traits.samples_clients
                                      ? read_sampling(table.get("sampling", "uniform"))
                                      : Sampling::kUniform,
                      .batching = read_batching(of_local_work(table)),
                      .tracing = tracing};
  if (demands.simulate != nullptr)
    check_shortened_work(*demands.simulate, kind.name, kind.traits, train.batching);
  // Which of these keys an algorithm from Python takes is known only once it has been traced.
  train.options =
      read_options(train.has_own_process() ? unnoted(table) : table, kind, demands.privacy);
  if (const Setting* cohort = table.find("clients_per_round"))
    train.clients_per_round = cohort->integer(1);
  if (const Setting* aggregator = table.find("aggregator"))
    train.aggregator = read_aggregator(*aggregator);
  return train;
}

}  // namespace hansa::program
