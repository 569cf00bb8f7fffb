
#include "hansa/learning/precision.h"
#include "hansa/program/experiment.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/program/traced/tracing.h"

namespace hansa::program {
namespace {

data::Federation read_data(const Experiment& experiment) {
  const ModelSettings& model = experiment.model;
  data::DataRequest request{.seed = experiment.seed,
                            .with_test = experiment.evaluate.every > 0,
                            .regression = needs_numbers(model.loss, experiment.settings),
                            .model_classes = model.classes,
                            // A coordinator's own sample is public.
                            .is_private = experiment.privacy && !experiment.remote,
                            .tokens = data::TokenRules()};
  if (!model.is_set()) request.regression.reset();
  if (model.file) ask_for(model.file->model, request);
  try {
    return experiment.data.read(request);
  } catch (const std::bad_alloc&) {
    throw LimitError(
        "data.path: out of memory while reading {}; a format that is read a client at a time needs "
        "less",
        experiment.data.source.path.string());
  }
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

void find_largest_integer(const Setting& setting, const Setting*& largest) {
  if (setting.is_table()) {
    for (const auto& entry : setting.entries()) find_largest_integer(entry.second, largest);
  } else if (setting.is_array()) {
    for (const Setting& item : setting.items()) find_largest_integer(item, largest);
  } else if (setting.is_integer() &&
             (largest == nullptr || setting.integer(INT64_MIN) > largest->integer(INT64_MIN))) {
    largest = &setting;
  }
}

/// The key that most likely sets the model's size, with its value.
std::string size_key(const Experiment& experiment) {
  const Setting& top = experiment.settings;
  const Setting* model = top.find("model");
  const Setting* largest = experiment.train.table.find("clusters");
  if (model != nullptr && experiment.train.traits.needs_model)
    find_largest_integer(*model, largest);
  if (largest != nullptr) return fmt::format("{} = {}", largest->place(), to_toml(*largest));
  return model != nullptr ? model->place() : top.place();
}

void note_idle_settings(const TrainSettings& train, Plan& plan) {
  const Setting* optimizer = train.table.find("client_optimizer");
  if (optimizer != nullptr && !train.traits.has_client_optimizer) {
    plan.warnings.push_back(
        fmt::format("{}: {} has no client optimizer; the server's takes the only step",
                    optimizer->place(), train.algorithm));
  }
}

learning::Model in_precision(const TrainSettings& train, const learning::Model& model) {
  const Setting* precision = train.table.find("precision");
  if (precision == nullptr || precision->choice({"float32", "bfloat16"}) == 0) return model;
  return with_context([&] { return precision->place(); },
                      [&] { return learning::in_bfloat16(model); });
}

}  // namespace

Plan make_plan(const Experiment& experiment) {
  const TrainSettings& train = experiment.train;
  Plan plan{.seed = experiment.seed,
            .rounds = experiment.rounds,
            .data = read_data(experiment),
            .make_algorithm = train.make_algorithm,
            .traits = train.traits,
            .options = train.options,
            .work = train.batching,
            .sampling = train.sampling,
            .privacy = experiment.privacy,
            .simulate = experiment.simulate,
            .attack = experiment.attack,
            .evaluate = experiment.evaluate,
            .remote = experiment.remote,
            .algorithm_place = train.table.place(),
            .size_place = size_key(experiment)};
  plan.cohort_size = checked_cohort_size(train, plan.data.train->size());
  if (experiment.model.is_set()) {
    plan.model = in_precision(train, make_model(experiment.model, plan.data));
    plan.options.roles = read_roles(train.table, *plan.model);
    plan.measured_model =
        experiment.metrics
            ? in_precision(train, make_model(experiment.model, plan.data, experiment.metrics))
            : plan.model;
  } else if (const Setting* precision = train.table.find("precision")) {
    precision->fail("it is for a model's products, and this run has no model; remove this key");
  }
  if (train.aggregator) {
    train.aggregator->check_cohort(plan.cohort_size);
    plan.options.aggregator = train.aggregator->factory;
    plan.around_private = [steps = *train.aggregator](const aggregators::Factory& innermost) {
      return steps.around_private(innermost);
    };
  }
  if (train.tracing) train.tracing->apply(experiment, plan);
  plan.warnings = plan.data.warnings;
  note_idle_settings(train, plan);
  return plan;
}

}  // namespace hansa::program
