#include "hansa/program/experiment.h"

#include "hansa/program/plain/settings.h"
#include "hansa/program/settings/optimizer_settings.h"
#include "hansa/program/settings/privacy_settings.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/program/settings/simulation_settings.h"
#include "hansa/program/traced/tracing.h"

namespace hansa::program {
namespace {

PersonalizeSettings read_personalize_settings(const Setting& table) {
  table.allow_keys({"clients", "epochs", "batch_size", "optimizer"});
  PersonalizeSettings settings{.place = table.place()};
  settings.clients = table.get("clients", settings.clients).integer(1);
  settings.epochs = table.get("epochs", settings.epochs).integer(1);
  if (const Setting* size = table.find("batch_size")) settings.batch_size = size->integer(1);
  if (const Setting* optimizer = table.find("optimizer"))
    settings.optimizer = read_unscheduled_optimizer(*optimizer, 0.01);
  return settings;
}

BestSettings read_best(const Setting& best) {
  if (!best.is_table()) return {.column = best.text(), .place = best.place()};
  best.allow_keys({"column", "goal"});
  BestSettings settings{.column = best["column"].text(), .place = best.place()};
  if (const Setting* goal = best.find("goal"))
    settings.wants_highest = goal->choice({"lowest", "highest"}) == 1;
  return settings;
}

EvaluateSettings read_evaluate(const Setting& table, bool is_private) {
  table.allow_keys({"every", "per_client", "train_clients", "personalize", "metrics", "threshold",
                    "outputs", "best", "patience"});
  EvaluateSettings evaluate{.every = table.get("every", 1).integer(0),
                            .per_client = static_cast<EvaluateSettings::PerClient>(
                                table.get("per_client", is_private ? "never" : "last")
                                    .choice({"last", "every", "never"}))};
  if (const Setting* clients = table.find("train_clients"))
    evaluate.train_clients = clients->integer(0);
  if (const Setting* personalize = table.find("personalize"))
    evaluate.personalize = read_personalize_settings(*personalize);
  if (const Setting* best = table.find("best")) evaluate.best = read_best(*best);
  if (const Setting* patience = table.find("patience")) {
    if (!evaluate.best)
      patience->fail("it needs a column to watch; set evaluate.best, as to \"validation_loss\"");
    evaluate.best->patience = patience->integer(1);
  }
  return evaluate;
}

/// What a model file is for shows only with the data.
void check_classifies(const Experiment& experiment) {
  const Setting& metrics = experiment.settings["evaluate"]["metrics"];
  if (!experiment.train.traits.needs_model) {
    metrics.fail(fmt::format("these metrics are for a classifier, and {} has none; remove this key",
                             experiment.train.algorithm));
  }
  if (!experiment.model.file && experiment.model.labels() == learning::Labels::kNumbers) {
    metrics.fail(
        "these metrics are for a classifier, but model.loss makes this a regression; remove this "
        "key");
  }
}

void check_weighs_classes(const Experiment& experiment) {
  const Setting& key = experiment.model.class_weight->key;
  const Traits& traits = experiment.train.traits;
  if (!traits.needs_model || !traits.trains) {
    key.fail(fmt::format("it weighs a model's training, and {} has none; remove this key",
                         experiment.train.algorithm));
  }
  if (!experiment.model.file && experiment.model.labels() == learning::Labels::kNumbers)
    key.fail("model.loss makes this a regression; weigh its examples with data.weight_column");
}

Attack read_attack(const Setting& table) {
  table.allow_keys({"fraction", "scale"});
  const Attack attack{table["fraction"].number(), table.get("scale", Attack().scale).number()};
  if (attack.fraction < 0 || attack.fraction > 1)
    table["fraction"].fail(fmt::format("expected a number from 0 to 1, got {}", attack.fraction));
  return attack;
}

}  // namespace

Experiment read_experiment(const std::filesystem::path& file,
                           const std::vector<std::string>& overrides) {
  return read_experiment(read_settings(file, overrides));
}

Experiment read_experiment(const Setting& top) { return read_experiment(top, std::nullopt); }

Experiment read_experiment(const Setting& top, std::optional<DataSettings> data) {
  return read_experiment(top, std::move(data), {});
}

Experiment read_experiment(const Setting& top, std::optional<DataSettings> data,
                           const Tracers& tracers) {
  top.allow_keys({"seed", "rounds", "data", "model", "train", "privacy", "simulate", "evaluate",
                  "checkpoint", "output", "sweep", "analytics", "sites"});
  const bool is_plain = has_plain_clients(top.find("train"));
  if (tracers.clients && !is_plain)
    top["train"]["algorithm"].fail("the clients have a loop of their own; remove this key");
  if (is_plain) data = check_plain_tables(top, std::move(data), tracers.clients.get());
  // A top-level key that was written below a table's header is found there first, as unknown.
  Experiment experiment{.settings = top,
                        .data = data ? *std::move(data) : read_data_settings(top["data"])};
  if (const Setting* model = top.find("model"); model != nullptr && !is_plain)
    experiment.model = read_model_settings(*model);
  if (const Setting* privacy = top.find("privacy")) {
    experiment.privacy = read_privacy_settings(*privacy);
    // A coordinator's own sample is public. If sites are simulated, reading the data checks it.
    const Setting* table = top.find("data");
    if (table != nullptr && top.find("sites") == nullptr) check_clients_are_independent(*table);
  }
  if (const Setting* simulate = top.find("simulate")) {
    experiment.simulate = read_simulation_settings(*simulate);
    if (const Setting* attack = simulate->find("attack")) experiment.attack = read_attack(*attack);
  }
  const bool is_private = experiment.privacy.has_value();
  experiment.train = read_train_settings(
      top.get("train", Setting::Table()),
      {is_private, experiment.attack.has_value(), top.find("simulate")}, tracers);
  if (experiment.train.has_own_process())
    experiment.train.traits.needs_model = experiment.model.is_set();
  if (experiment.train.traits.needs_model && top.find("model") == nullptr)
    top.fail("the key 'model' is missing");
  experiment.model.class_weight = read_class_weight(top);
  if (experiment.model.class_weight) check_weighs_classes(experiment);
  const Setting evaluate = top.get("evaluate", Setting::Table());
  experiment.evaluate = read_evaluate(evaluate, is_private);
  if (!is_plain) experiment.metrics = read_metric_settings(evaluate);
  if (experiment.metrics) check_classifies(experiment);
  experiment.seed = top.get("seed", 0).integer(0);
  experiment.rounds = top["rounds"].integer(1);
  if (is_plain) use_plain_clients(experiment, tracers.clients);
  return experiment;
}

}  // namespace hansa::program
