#include "hansa/program/run_experiment.h"

#include <ostream>

#include "hansa/backends/xla/pjrt/client.h"
#include "hansa/base/version.h"
#include "hansa/engine/engine_chooser.h"
#include "hansa/program/asset_places.h"
#include "hansa/program/identify.h"
#include "hansa/program/outputs.h"
#include "hansa/program/settings/run_settings.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/program/stored_experiment.h"
#include "hansa/program/traced/tracing.h"
#include "hansa/program/training.h"
#include "hansa/run/layout.h"
#include "hansa/run/round_loop.h"
#include "hansa/run/stored_run.h"
#include "hansa/run/weights_file.h"
#include "hansa/runtime/ranks.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

/// The options that chose the engine, which a run does not remember, or nothing for the default.
std::string engine_flags(const EngineOptions& engine) {
  std::string flags;
  if (engine.kind != EngineKind::kAuto) flags += " --engine " + engine.kind.name;
  if (!engine.device.empty()) flags += " --device " + engine.device;
  if (!engine.xla.plugin.empty()) flags += " --xla-plugin " + engine.xla.plugin;
  if (engine.xla.group_size > 0) flags += fmt::format(" --group-size {}", engine.xla.group_size);
  return flags;
}

/// Where XLA was asked for, it may have picked the device itself.
std::string xla_device(EngineOptions engine) {
  if (!asks_for_xla(engine)) return "";
  engine.on_notice = nullptr;
  const auto client = xla::open_client(engine);
  return fmt::format(" and XLA's {}:{} ({})", client->device().type, client->device().index,
                     client->description());
}

std::string summary(const Training& training, const RunOptions& options) {
  const Ranks* ranks = options.ranks.get();
  const Value weights = training.weights();
  size_t parameters = 0;
  for (size_t index = 0; index < weights.size(); ++index)
    parameters += weights[index].tensor().size();
  return fmt::format("Training {} parameters with {} of {} clients a round, on {}{} thread{}{}\n",
                     parameters, training.cohort_size(), training.data().train->size(),
                     ranks == nullptr ? "" : fmt::format("{} ranks of ", ranks->size()),
                     training.threads(), training.threads() == 1 ? "" : "s",
                     xla_device(options.engine));
}

/// Together. Rank 0's answer.
bool agree(const RunOptions& options, bool own) {
  return options.ranks ? options.ranks->broadcast(own).item<bool>() : own;
}

/// What every rank makes of the experiment, before any touches the folder.
struct Preparation {
  Preparation(const Experiment& given, const RunOptions& options, bool first_defaults)
      : experiment(first_defaults ? with_first_defaults(given) : given),
        settings(read_run_settings(experiment.settings, first_defaults)),
        training(experiment, options),
        kept(kept_files(experiment)),
        resolved(resolve(experiment, kept)),
        text(to_toml_file(resolved)) {
    if (training.personalizes_on_training_clients())
      check_may_tell_of_clients(settings, experiment.evaluate.personalize->place);
    if (experiment.train.sampling == Sampling::kChosen && !options.choose_cohort) {
      experiment.train.table["sampling"].fail(
          "a function chooses these cohorts, so the run needs hansa.train(cohort=...) in Python");
    }
    // Rank 0 waits for every verdict.
    if (options.ranks) options.ranks->together([&] { check_same_as_first(options); });
  }

  void check_same_as_first(const RunOptions& options) const {
    Ranks& ranks = *options.ranks;
    const std::string command = text + options.folder.string();
    if (ranks.broadcast(command).item<std::string>() != command)
      throw ValueError("its experiment is not rank 0's; give all ranks the same file and options");
    std::string inputs = to_json(training.data().encoding);
    for (const auto& entry : identify_quickly(experiment, resolved, training.data()))
      inputs += entry.second;
    if (ranks.broadcast(inputs).item<std::string>() != inputs)
      throw ValueError("its data or its model is not rank 0's, though the paths are the same");
  }

  void load_initial_weights() {
    if (!experiment.model.initial_weights) return;
    const Setting& key = *experiment.model.initial_weights;
    with_context([&] { return key.place(); },
                 [&] { training.set_weights(read_model(key.path())); });
  }

  const Experiment experiment;
  const RunSettings settings;
  Training training;
  const std::vector<KeptFile> kept;
  const Setting resolved;
  const std::string text;
};

/// run.json, which unlike a checkpoint may be passed around.
RunRecord shown_record(RunRecord record, const Preparation& run) {
  if (!run.settings.withholds) return record;
  // A coordinator's data is its own, and public.
  if (!run.experiment.remote) record.identity = with_data_hidden(std::move(record.identity));
  record.labels = {};
  return record;
}

/// Whether the run will have all that the folder's finished run has.
bool supersedes(const Preparation& run, const RunFolder& folder, const RunRecord& record,
                const Start& start) {
  if (is_same_file(run.experiment.settings.origin().source, folder.path() / layout::kExperiment))
    return false;
  if (start.is_damaged) return false;
  if (start.extends) return true;
  const std::optional<StoredRun> earlier = read_finished_run(folder.path());
  return earlier && run.training.repeats_exactly() && earlier->record.identity == record.identity &&
         (earlier->record.rounds == record.rounds || start.source == folder.path());
}

void make_room(const RunFolder& folder, std::ostream& warnings) {
  if (has_progress(folder.unfinished())) {
    const bool diverged = has_diverged(folder.path());
    const std::string aside = folder.set_unfinished_aside().string();
    warnings << (diverged
                     ? fmt::format("warning: a run that diverged was moved to {}\n", aside)
                     : fmt::format("warning: an unfinished run was moved to {0}, and a new one "
                                   "starts; to go on with the old one, use --resume --out {0}\n",
                                   aside));
  }
  folder.discard_unfinished();
}

void announce(const Preparation& run, const RunOptions& options, bool sets_aside, std::ostream& out,
              std::ostream& warnings) {
  const Training& training = run.training;
  for (const std::string& warning : training.warnings()) warnings << "warning: " << warning << '\n';
  if (training.is_private() && !run.settings.withholds) {
    warnings << "warning: this run goes on with the settings that it began with, so its folder has "
                "exact figures that epsilon does not cover\n";
  }
  if (const auto& tracing = run.experiment.train.tracing;
      tracing && tracing->has_uncounted_noise()) {
    warnings
        << "warning: the algorithm adds noise, but the run is not private: it counts no epsilon, "
           "and shows exact figures. Add a table [privacy]\n";
  }
  out << summary(training, options);
  if (training.rounds_done() > 0)
    out << fmt::format("Resuming after round {}\n", training.rounds_done());
  if (run.settings.withholds && run.settings.diagnostics) {
    out << fmt::format("Exact figures, which epsilon does not cover, go to {}\n",
                       layout::kDiagnostics);
  }
  if (sets_aside) {
    out << fmt::format("The results in {} will be moved aside if this run finishes\n",
                       options.folder.string());
  }
  out.flush();
  warnings.flush();
}

/// The part of a rank that writes nothing.
RunEnd follow(const Experiment& experiment, const RunOptions& options) {
  Preparation run(experiment, options, agree(options, false));
  if (agree(options, false)) return RunEnd::kFinished;
  run.training.share_state();
  if (run.training.is_finished()) run.training.assess();
  while (!run.training.is_finished()) {
    if (options.should_stop && options.should_stop()) return RunEnd::kStopped;
    run.training.run_round();
  }
  return RunEnd::kFinished;
}

RunEnd lead(const Experiment& experiment, const RunOptions& options, std::ostream& out,
            std::ostream& warnings) {
  const bool may_resume = options.resume && fs::is_directory(options.folder);
  const std::optional<Identity> stored =
      may_resume ? stored_identity(options.folder) : std::nullopt;
  const bool first_defaults = agree(options, stored && is_first_version(*stored));
  Preparation run(experiment, options, first_defaults);
  Training& training = run.training;
  // Such a run has its initial weights in its checkpoints, and they move aside when it finishes.
  if (!first_defaults) check_run_spares_inputs(run.experiment, options.folder);
  // A checkpoint has weights of its own, and by then the file may be gone.
  if (!stored) run.load_initial_weights();
  const RunRecord record{
      std::string(version()), experiment.rounds,
      first_defaults
          ? identify_quickly(run.experiment, run.resolved, training.data())
          : identify(run.experiment, run.resolved, training.data(), stored.value_or(Identity())),
      run.settings.label_distribution ? survey_labels(training.data()) : LabelSurvey()};

  const std::string place = options.folder.string();
  const RunFolder folder(options.folder);
  Start start = may_resume ? resume(folder, record, training, warnings) : Start();
  if (stored && !start.is_complete && training.rounds_done() == 0) run.load_initial_weights();
  if (agree(options, start.is_complete)) {
    const RunRecord finished = read_run_record(folder.path()).value();
    out << fmt::format("The run in {} has already finished its {} rounds\n", place,
                       finished.rounds_done())
        << describe_ending(finished) << std::flush;
    return RunEnd::kFinished;
  }
  training.share_state();
  if (start.source != folder.unfinished()) make_room(folder, warnings);
  if (start.source != folder.unfinished() || training.rounds_done() == 0)
    folder.set_supersedes(supersedes(run, folder, record, start));
  announce(run, options, folder.will_set_results_aside(), out, warnings);

  RoundLoop loop(run.settings, record, folder, training, std::move(start), warnings);
  write_atomically(folder.unfinished() / layout::kExperiment,
                   fmt::format("# As Hansa {} ran it.\n{}", version(), run.text));
  write_atomically(folder.unfinished() / layout::kEncoding, to_json(training.data().encoding));
  keep_assets_of_run(folder.unfinished(), folder.path(), kept_assets(run.experiment));
  for (const KeptFile& file : run.kept)
    write_atomically(folder.unfinished() / file.name, file.bytes);
  write_run_record(folder.unfinished(), shown_record(record, run));
  warnings.flush();

  const RunEnd end = [&] {
    Progress progress(experiment.rounds, out, warnings, options.live, training.rounds_done(),
                      !run.settings.withholds);
    return loop.train(options, progress);
  }();
  if (end == RunEnd::kStopped) {
    out << fmt::format("Stopped, and saved {} of {} rounds in {}; --resume{} goes on from there\n",
                       loop.rounds_saved(), record.rounds, place, engine_flags(options.engine));
  } else {
    const RunRecord finished = loop.with_ending(shown_record(record, run));
    out << describe_ending(finished);
    if (const std::optional<fs::path> aside = folder.finish(finished))
      out << fmt::format("Moved the earlier results to {}\n", aside->string());
    out << fmt::format("Wrote metrics.csv and model.safetensors in {}\n", place);
  }
  out.flush();
  return end;
}

}  // namespace

RunEnd run_experiment(const Experiment& experiment, const RunOptions& options, std::ostream& out,
                      std::ostream& warnings) {
  if (!options.ranks) return lead(experiment, options, out, warnings);
  try {
    options.ranks->together([&] {
      const RunEnd end = options.ranks->rank() == 0 ? lead(experiment, options, out, warnings)
                                                    : follow(experiment, options);
      if (end == RunEnd::kStopped) throw RankStopped();
    });
  } catch (const RankStopped&) {
    return RunEnd::kStopped;
  }
  return RunEnd::kFinished;
}

}  // namespace hansa::program
