#include "hansa/program/training.h"

#include "hansa/program/settings/settings_file.h"

namespace hansa::program {
namespace {

Plan with_chooser(Plan plan, const CohortChooser& choose_cohort) {
  plan.choose_cohort = choose_cohort;
  return plan;
}

}  // namespace

void omit_default_client_rows(Experiment& experiment) {
  TrainSettings& train = experiment.train;
  if (!train.traits.reports_each_client || train.table.find("per_client_metrics")) return;
  apply_override(experiment.settings, "train.per_client_metrics=false");
  train.options.report = learning::ClientReport::kRejected;
}

Experiment with_first_defaults(Experiment experiment) {
  omit_default_client_rows(experiment);
  experiment.data.read = [read = experiment.data.read](DataRequest request) {
    request.is_private = false;
    return read(request);
  };
  return experiment;
}

Training::Training(const Experiment& experiment, int threads, std::shared_ptr<Ranks> ranks)
    : Training(experiment, RunOptions{.threads = threads, .ranks = std::move(ranks)}) {}

Training::Training(const Experiment& experiment, const RunOptions& options)
    : Rounds(with_chooser(make_plan(experiment), options.choose_cohort),
             {.threads = options.threads, .engine = options.engine, .ranks = options.ranks}) {}

}  // namespace hansa::program
