#include "hansa/program/run_experiment.h"

#include <chrono>
#include <ostream>

#include "hansa/program/progress.h"
#include "hansa/program/run_folder.h"
#include "hansa/program/training.h"

namespace hansa::program {
namespace {

std::string summary(const Training& training) {
  const Value weights = training.weights();
  size_t parameters = 0;
  for (size_t index = 0; index < weights.size(); ++index)
    parameters += weights[index].tensor().size();
  return fmt::format("Training {} parameters with {} of {} clients a round, on {} thread{}\n",
                     parameters, training.cohort_size(), training.data().train->size(),
                     training.threads(), training.threads() == 1 ? "" : "s");
}

}  // namespace

void run_experiment(const Experiment& experiment, const RunOptions& options, std::ostream& out,
                    std::ostream& warnings) {
  Training training(experiment, options.threads);
  RunFolder folder(options.folder);
  out << summary(training);
  if (folder.holds_earlier_run()) {
    out << fmt::format("The results in {} will be replaced if this run finishes\n",
                       options.folder.string());
  }
  out.flush();

  using Clock = std::chrono::steady_clock;
  const auto elapsed = [start = Clock::now()] {
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  Progress progress(experiment.rounds, out, warnings, options.live);
  std::function<void(size_t, size_t)> on_progress;
  if (options.live) {
    on_progress = [&](size_t done, size_t total) { progress.clients_done(done, total, elapsed()); };
  }
  while (!training.is_finished()) {
    const RoundResult result = training.run_round(on_progress);
    folder.record(result);
    progress.round_done(result, elapsed());
  }

  folder.finish(training.weights());
  out << fmt::format("Wrote metrics.csv and model.safetensors in {}\n", options.folder.string());
}

}  // namespace hansa::program
