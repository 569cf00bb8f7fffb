#include "hansa/run/round_loop.h"

#include <mutex>
#include <ostream>

#include "hansa/base/interrupt.h"
#include "hansa/run/best_model.h"
#include "hansa/run/diagnostics.h"
#include "hansa/run/divergence.h"
#include "hansa/run/layout.h"
#include "hansa/run/model_tensors.h"
#include "hansa/run/refused_round.h"
#include "hansa/run/weights_file.h"
#include "hansa/runtime/arguments.h"
#include "hansa/runtime/ranks.h"

namespace hansa::program {
namespace {

/// Thrown through a round to drop it. It is no `Error`, so that nothing adds context to it.
struct Stop {};

/// The round is in the logs by then, and cannot be saved without them.
Value weights_without_stopping(const Rounds& training) {
  const Interruption never([] {});
  return training.weights();
}

}  // namespace

RoundLoop::RoundLoop(const RunSettings& settings, const RunRecord& record, const RunFolder& folder,
                     Rounds& training, Start start, std::ostream& warnings)
    : settings_(settings),
      record_(record),
      folder_(folder),
      training_(training),
      rounds_spent_(start.rounds_spent),
      rounds_saved_(start.source == folder.unfinished() ? training.rounds_done() : 0),
      warnings_(warnings),
      journal_(folder.unfinished(), start.history, start.rounds_journaled),
      logs_(folder, std::move(start.history), start.source, settings.tensorboard, warnings) {
  folder_.set_diverged(false);
  if (rounds_spent_ > 0) write_ledger(folder_.unfinished(), rounds_spent_);
  remove_torn_checkpoints(folder_.unfinished());
  if (start.source == folder.path())
    carry_checkpoints(start.source, folder.unfinished(), training.rounds_done(),
                      kept_checkpoints());
  prune();
  if (settings_.withholds && settings_.diagnostics && training_.rounds_done() == 0)
    logs_.add_diagnostics(diagnostics_rows(record_.labels));
  // A finished run that goes on must be whole in its new place before it gets its record.
  save();
}

RunEnd RoundLoop::train(const RunOptions& options, Progress& progress) {
  if (training_.is_finished()) {
    const RoundResult last = training_.assess();
    if (!settings_.withholds) logs_.add_lost_clients(last);
    judge(last);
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
    weights_ = weights_without_stopping(training_);
    if (training_.is_finished()) judge(result);
    saving_on_failure([&] { progress.round_done(shown, elapsed(), training_.is_finished()); });
    fail_if_diverged();
    if (options.on_round) saving_on_failure([&] { options.on_round(shown, weights_); });
    if (checkpoint_is_due()) save();
  }
  save();
  const BestModel* best = training_.best();
  if (!late_divergence_.empty()) {
    warnings_ << fmt::format("warning: the run diverged after its best round: {}\n",
                             late_divergence_);
  } else if (best != nullptr && !best->kept()) {
    warnings_ << fmt::format(
        "warning: {} never had a finite value, so the model is the last round's\n", best->column());
  }
  const Value& weights = best != nullptr && best->kept() ? best->kept()->weights : weights_;
  write_model(folder_.unfinished() / layout::kModel,
              training_.model() ? saved_tensors(*training_.model(), weights, warnings_) : weights);
  logs_.sync();
  return RunEnd::kFinished;
}

RunRecord RoundLoop::with_ending(RunRecord record) const {
  const BestModel* best = training_.best();
  if (best == nullptr) return record;
  if (const auto& kept = best->kept()) record.best = {best->column(), kept->round, kept->value};
  if (best->is_out_of_patience()) record.stopped_after = training_.rounds_done();
  return record;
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
  } catch (const RefusedRound&) {
    if (training_.is_private()) write_ledger(folder_.unfinished(), ++rounds_spent_);
    throw;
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

void RoundLoop::judge(const RoundResult& last) {
  const BestModel* best = training_.best();
  const bool has_sound_model = best != nullptr && best->kept() &&
                               describe_failed_rounds(logs_.history(), best->kept()->round).empty();
  (has_sound_model ? late_divergence_ : divergence_) = describe_divergence(logs_.history(), last);
}

void RoundLoop::fail_if_diverged() const {
  if (divergence_.empty()) return;
  folder_.set_diverged(true);
  throw DivergedError(
      "the run diverged: {}. Lower the learning rates, or scale the data. No model was saved, and "
      "the rounds are in {}",
      divergence_, (folder_.path() / layout::kUnfinishedMetrics).string());
}

/// Only its own checkpoint has the clients' states that go with the best model.
KeptCheckpoints RoundLoop::kept_checkpoints() const {
  const bool needs_best = training_.best() != nullptr && training_.client_states() != nullptr;
  return {settings_.checkpoints_kept, needs_best ? training_.best()->round_to_beat() : 0};
}

void RoundLoop::prune() const {
  // Even to list them all would take longer with each round.
  if (settings_.checkpoints_kept != kAllCheckpoints)
    prune_checkpoints(folder_.unfinished(), kept_checkpoints());
}

bool RoundLoop::checkpoint_is_due() const {
  if (kept_checkpoints().round == training_.rounds_done()) return true;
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
  History latest = journal_.take_older(logs_.history());
  write_checkpoint(
      folder_.unfinished(),
      {record_.identity, std::move(latest), rounds_spent_, state_, journal_.mark(), weights_},
      training_.client_states());
  prune();
  rounds_saved_ = rounds;
  saved_at_ = elapsed();
}

}  // namespace hansa::program
