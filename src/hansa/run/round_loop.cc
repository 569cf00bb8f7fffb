#include "hansa/run/round_loop.h"

#include <mutex>

#include "hansa/base/interrupt.h"
#include "hansa/run/checkpoint.h"
#include "hansa/run/diagnostics.h"
#include "hansa/run/divergence.h"
#include "hansa/run/layout.h"
#include "hansa/run/weights_file.h"
#include "hansa/runtime/arguments.h"
#include "hansa/runtime/ranks.h"

namespace hansa::program {
namespace {

/// Thrown through a round to drop it. It is no `Error`, so that nothing adds context to it.
struct Stop {};

}  // namespace

RoundLoop::RoundLoop(const RunSettings& settings, const RunRecord& record, const RunFolder& folder,
                     Rounds& training, Start start, std::ostream& warnings)
    : settings_(settings),
      record_(record),
      folder_(folder),
      training_(training),
      rounds_spent_(start.rounds_spent),
      rounds_saved_(start.source == folder.unfinished() ? training.rounds_done() : 0),
      logs_(folder, std::move(start.history), start.source, settings.tensorboard, warnings) {
  folder_.set_diverged(false);
  if (rounds_spent_ > 0) write_ledger(folder_.unfinished(), rounds_spent_);
  prune_checkpoints(folder_.unfinished(), settings_.checkpoints_kept);
  if (settings_.withholds && settings_.diagnostics && training_.rounds_done() == 0)
    logs_.add_diagnostics(diagnostics_rows(record_.labels));
  // A finished run that goes on must be whole in its new place before it gets its record.
  save();
}

RunEnd RoundLoop::train(const RunOptions& options, Progress& progress) {
  if (training_.is_finished()) {
    const RoundResult last = training_.assess();
    if (!settings_.withholds) logs_.add_lost_clients(last);
    divergence_ = describe_divergence(logs_.history(), last);
    fail_if_diverged();
  }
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
    const RoundResult shown = record(result);
    state_ = training_.state();
    if (training_.is_finished()) divergence_ = describe_divergence(logs_.history(), result);
    saving_on_failure([&] { progress.round_done(shown, elapsed()); });
    fail_if_diverged();
    if (options.on_round) saving_on_failure([&] { options.on_round(shown, training_.weights()); });
    if (checkpoint_is_due()) save();
  }
  save();
  write_model(folder_.unfinished() / layout::kModel, training_.weights());
  logs_.sync();
  return RunEnd::kFinished;
}

/// Whether the clients' states are a round ahead of the logs, as during an evaluation.
bool RoundLoop::is_torn() const {
  return training_.client_states() != nullptr && training_.rounds_done() > logs_.history().rounds();
}

RoundResult RoundLoop::run_round(const RunOptions& options, Progress& progress) {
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
      if (options.live && !settings_.withholds) progress.clients_done(done, total, elapsed());
    });
  } catch (const Interrupted& interrupted) {
    std::rethrow_exception(interrupted.cause());
  } catch (const Error& error) {
    if (!settings_.withholds || settings_.diagnostics ||
        !hansa::internal::names_client(error.what())) {
      throw;
    }
    throw ExecutionError(
        "round {} failed on a private client's examples. To see whose they are and why, check the "
        "data with 'hansa data', or resume with privacy.diagnostics = true",
        logs_.history().rounds() + 1);
  }
}

RoundResult RoundLoop::record(const RoundResult& result) {
  // The time that a round takes tells of its cohort.
  RoundResult shown = settings_.withholds ? public_part(result) : result;
  if (!settings_.withholds)
    shown.metrics.entries.insert(shown.metrics.entries.begin(), {"seconds", result.seconds});
  logs_.record(shown, settings_.withholds ? began_on_the_wall_ : wall_time());
  if (settings_.withholds && settings_.diagnostics) logs_.add_diagnostics(diagnostics_rows(result));
  return shown;
}

void RoundLoop::fail_if_diverged() const {
  if (divergence_.empty()) return;
  folder_.set_diverged(true);
  throw DivergedError(
      "the run diverged: {}. Lower the learning rates, or scale the data. No model was saved, and "
      "the rounds are in {}",
      divergence_, (folder_.path() / layout::kUnfinishedMetrics).string());
}

bool RoundLoop::checkpoint_is_due() const {
  const int64_t every = settings_.checkpoint_every;
  return (every > 0 && training_.rounds_done() % every == 0) ||
         elapsed() - saved_at_ >= settings_.checkpoint_seconds;
}

void RoundLoop::saving_on_failure(const std::function<void()>& step) {
  try {
    step();
  } catch (...) {
    save();
    throw;
  }
}

void RoundLoop::save() {
  const int64_t rounds = logs_.history().rounds();
  if (rounds == rounds_saved_ || is_torn() || !divergence_.empty()) return;
  logs_.sync_marked_files();
  write_checkpoint(folder_.unfinished(), {record_.identity, logs_.history(), rounds_spent_, state_},
                   training_.client_states());
  prune_checkpoints(folder_.unfinished(), settings_.checkpoints_kept);
  rounds_saved_ = rounds;
  saved_at_ = elapsed();
}

}  // namespace hansa::program
