#include "hansa/program/run_experiment.h"

#include <chrono>
#include <mutex>
#include <ostream>

#include "hansa/base/interrupt.h"
#include "hansa/base/version.h"
#include "hansa/program/progress.h"
#include "hansa/program/results/checkpoint.h"
#include "hansa/program/results/layout.h"
#include "hansa/program/results/resume.h"
#include "hansa/program/run_settings.h"
#include "hansa/program/saved_model.h"
#include "hansa/program/settings_file.h"
#include "hansa/runtime/ranks.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

/// Thrown through a round to drop it. It is no `Error`, so that nothing adds context to it.
struct Stop {};

std::string summary(const Training& training, const Ranks* ranks) {
  const Value weights = training.weights();
  size_t parameters = 0;
  for (size_t index = 0; index < weights.size(); ++index)
    parameters += weights[index].tensor().size();
  return fmt::format("Training {} parameters with {} of {} clients a round, on {}{} thread{}\n",
                     parameters, training.cohort_size(), training.data().train->size(),
                     ranks == nullptr ? "" : fmt::format("{} ranks of ", ranks->size()),
                     training.threads(), training.threads() == 1 ? "" : "s");
}

/// Call it once the data has been read, which may take further defaults.
Setting resolve(const Experiment& experiment) {
  Setting::Table entries = experiment.settings.resolved().entries();
  std::erase_if(entries, [](const auto& entry) { return entry.first == "sweep"; });
  Setting resolved("", {}, std::move(entries));
  // A caller in C++ may have changed them.
  apply_override(resolved, fmt::format("seed={}", experiment.seed));
  apply_override(resolved, fmt::format("rounds={}", experiment.rounds));
  return resolved;
}

Identity identity_of(const Experiment& experiment, const Setting& resolved,
                     const Training& training) {
  Identity identity = identify(resolved, training.data());
  // The file may move, but not change.
  if (const std::optional<ModelFile>& file = experiment.model.file)
    identity["model.path"] = fmt::format("a file with the checksum {:08x}", file->checksum);
  return identity;
}

void load_initial_weights(const RunSettings& settings, Training& training) {
  if (!settings.initial_weights) return;
  const Setting& key = *settings.initial_weights;
  with_context([&] { return key.place(); }, [&] { training.set_weights(read_model(key.path())); });
}

/// The rounds of one process, from where `Start` says.
class Run {
 public:
  Run(const RunSettings& settings, const RunRecord& record, const RunFolder& folder,
      Training& training, Start start, std::ostream& warnings)
      : settings_(settings),
        record_(record),
        folder_(folder),
        training_(training),
        rounds_spent_(start.rounds_spent),
        rounds_saved_(start.source == folder.unfinished() ? training.rounds_done() : 0),
        logs_(folder.path(), std::move(start.history), start.source, settings.tensorboard,
              warnings) {
    if (rounds_spent_ > 0) write_ledger(folder_.unfinished(), rounds_spent_);
    prune_checkpoints(folder_.unfinished(), settings_.checkpoints_kept);
    // A finished run that goes on must be whole in its new place before it gets its record.
    save();
  }

  int64_t rounds_saved() const { return rounds_saved_; }

  RunEnd train(const RunOptions& options, Progress& progress) {
    while (!training_.is_finished()) {
      RoundResult result;
      try {
        saving_on_failure([&] { result = run_round(options, progress); });
      } catch (const Stop&) {
        return RunEnd::kStopped;
      } catch (const RankStopped&) {
        return RunEnd::kStopped;
      }
      if (training_.is_private()) write_ledger(folder_.unfinished(), ++rounds_spent_);
      logs_.record(result);
      state_ = training_.state();
      saving_on_failure([&] { progress.round_done(result, elapsed()); });
      if (checkpoint_is_due()) save();
    }
    save();
    write_model(folder_.unfinished() / layout::kModel, training_.weights());
    logs_.sync();
    folder_.finish();
    return RunEnd::kFinished;
  }

 private:
  using Clock = std::chrono::steady_clock;

  double elapsed() const { return std::chrono::duration<double>(Clock::now() - began_).count(); }

  /// Whether the clients' states are a round ahead of the logs, as during an evaluation.
  bool is_torn() const {
    return training_.client_states() != nullptr &&
           training_.rounds_done() > logs_.history().rounds();
  }

  RoundResult run_round(const RunOptions& options, Progress& progress) {
    std::mutex mutex;
    const auto check_stop = [&] {
      const std::lock_guard lock(mutex);
      if (options.should_stop && options.should_stop()) throw Stop();
    };
    check_stop();
    check_interruption();
    // It stops a long client, or an evaluation, unless the run could then not be saved.
    Interruption interruption([&, outer = Interruption::current()] {
      if (is_torn()) return;
      check_stop();
      if (outer != nullptr) outer->check();
    });
    try {
      return training_.run_round([&](size_t done, size_t total) {
        check_stop();
        if (options.live) progress.clients_done(done, total, elapsed());
      });
    } catch (const Interrupted& interrupted) {
      std::rethrow_exception(interrupted.cause());
    }
  }

  bool checkpoint_is_due() const {
    const int64_t every = settings_.checkpoint_every;
    return (every > 0 && training_.rounds_done() % every == 0) ||
           elapsed() - saved_at_ >= settings_.checkpoint_seconds;
  }

  void saving_on_failure(const std::function<void()>& step) {
    try {
      step();
    } catch (...) {
      save();
      throw;
    }
  }

  void save() {
    const int64_t rounds = logs_.history().rounds();
    if (rounds == rounds_saved_ || is_torn()) return;
    logs_.sync_client_metrics();
    write_checkpoint(folder_.unfinished(),
                     {record_.identity, logs_.history(), rounds_spent_, state_},
                     training_.client_states());
    prune_checkpoints(folder_.unfinished(), settings_.checkpoints_kept);
    rounds_saved_ = rounds;
    saved_at_ = elapsed();
  }

  const RunSettings& settings_;
  const RunRecord& record_;
  const RunFolder& folder_;
  Training& training_;
  int64_t rounds_spent_;
  int64_t rounds_saved_;
  RunLogs logs_;
  /// After the last round in the logs.
  Value state_ = training_.state();
  const Clock::time_point began_ = Clock::now();
  double saved_at_ = 0;
};

void make_room(const RunFolder& folder, std::ostream& warnings) {
  // A file of that name that is not Hansa's is refused here, rather than replaced at the end.
  read_run_record(folder.path());
  if (has_progress(folder.unfinished())) {
    warnings << fmt::format(
        "warning: an unfinished run was moved to {0}, and a new one starts; to go on with the old "
        "one, use --resume --out {0}\n",
        folder.set_unfinished_aside().string());
  }
  folder.discard_unfinished();
}

void check_same_experiment(Ranks& ranks, const Setting& resolved) {
  const std::string own = to_toml_file(resolved);
  // Rank 0 waits for every verdict, before it touches the folder.
  ranks.together([&] {
    if (ranks.broadcast(own).item<std::string>() != own)
      throw ValueError("its experiment is not rank 0's; give all ranks the same file and options");
  });
}

/// The part of a rank that writes nothing.
RunEnd follow(const Experiment& experiment, const RunOptions& options) {
  read_run_settings(experiment.settings);
  Training training(experiment, options.threads, options.ranks);
  check_same_experiment(*options.ranks, resolve(experiment));
  training.share_state();
  while (!training.is_finished()) {
    if (options.should_stop && options.should_stop()) return RunEnd::kStopped;
    training.run_round();
  }
  return RunEnd::kFinished;
}

RunEnd lead(const Experiment& experiment, const RunOptions& options, std::ostream& out,
            std::ostream& warnings) {
  const RunSettings settings = read_run_settings(experiment.settings);
  Training training(experiment, options.threads, options.ranks);
  const Setting resolved = resolve(experiment);
  if (options.ranks) check_same_experiment(*options.ranks, resolved);
  const RunRecord record{
      std::string(version()), experiment.rounds, identity_of(experiment, resolved, training),
      settings.label_distribution ? survey_labels(training.data()) : LabelSurvey()};
  // A checkpoint has weights of its own, and by then the file may be gone.
  const bool may_resume = options.resume && fs::exists(options.folder);
  if (!may_resume) load_initial_weights(settings, training);

  const std::string place = options.folder.string();
  const RunFolder folder(options.folder);
  Start start = may_resume ? resume(folder, record, training, warnings) : Start();
  if (may_resume && training.rounds_done() == 0) load_initial_weights(settings, training);
  training.share_state();
  if (start.is_complete) {
    out << fmt::format("The run in {} has already finished its {} rounds\n", place, record.rounds)
        << std::flush;
    return RunEnd::kFinished;
  }
  if (start.source != folder.unfinished()) make_room(folder, warnings);

  for (const std::string& warning : training.warnings()) warnings << "warning: " << warning << '\n';
  out << summary(training, options.ranks.get());
  if (training.rounds_done() > 0) {
    out << fmt::format("Resuming after round {}\n", training.rounds_done());
  }
  if (folder.holds_results()) {
    out << fmt::format("The results in {} will be replaced if this run finishes\n", place);
  }
  out.flush();

  Run run(settings, record, folder, training, std::move(start), warnings);
  write_atomically(folder.unfinished() / layout::kExperiment,
                   fmt::format("# As Hansa {} ran it.\n{}", version(), to_toml_file(resolved)));
  write_atomically(folder.unfinished() / layout::kEncoding, to_json(training.data().encoding));
  write_run_record(folder.unfinished(), record);
  warnings.flush();

  const RunEnd end = [&] {
    Progress progress(experiment.rounds, out, warnings, options.live, training.rounds_done());
    return run.train(options, progress);
  }();
  out << (end == RunEnd::kFinished
              ? fmt::format("Wrote metrics.csv and model.safetensors in {}\n", place)
              : fmt::format(
                    "Stopped, and saved {} of {} rounds in {}; --resume goes on from there\n",
                    run.rounds_saved(), record.rounds, place))
      << std::flush;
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
