#include "hansa/program/results/resume.h"

#include <algorithm>
#include <ostream>

#include "hansa/program/results/checkpoint.h"
#include "hansa/program/results/layout.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

void check_same(const RunFolder& folder, const Identity& before, const Identity& now) {
  const std::string changes = describe_changes(before, now);
  if (changes.empty()) return;
  throw ValueError(
      "{}: cannot resume, because the experiment has changed: {}. Undo that, or start a new run in "
      "another folder",
      folder.path().string(), changes);
}

/// Its noise was fitted to its rounds, and other noise would need other accounting.
void check_privacy_target(const RunFolder& folder, const RunRecord& before, const RunRecord& now) {
  if (before.rounds == now.rounds || !now.identity.contains("privacy.target_epsilon")) return;
  throw ValueError(
      "{}: cannot resume with rounds = {}, because privacy.target_epsilon was shared out over {} "
      "rounds. Keep those; a run that sets privacy.noise_multiplier instead can be extended",
      folder.path().string(), now.rounds, before.rounds);
}

/// The newest that is sound; those before it in the list are added to `damaged`.
std::optional<CheckpointReader> open_newest(const fs::path& source, std::vector<fs::path>& damaged,
                                            std::ostream& warnings) {
  const std::vector<fs::path> files = list_checkpoints(source);
  for (const fs::path& file : files) {
    try {
      return CheckpointReader(file);
    } catch (DamageError& error) {
      if (file == files.back()) {
        throw ValueError(
            "{}, and there is no earlier checkpoint; put back a copy, or leave out --resume to "
            "start again",
            error.what());
      }
      warnings << fmt::format("warning: {}; falling back to the checkpoint before it\n",
                              error.what());
      damaged.push_back(file);
    }
  }
  return std::nullopt;
}

void count_spending(Start& start, const RunRecord& wanted, Training& training,
                    std::ostream& warnings) {
  const std::optional<int64_t> ledger = read_ledger(start.source);
  if (ledger.value_or(0) < start.rounds_spent) {
    warnings << fmt::format(
        "warning: {} is missing or out of date, so epsilon leaves out any rounds that ran after "
        "the checkpoint\n",
        (start.source / layout::kLedger).string());
  }
  start.rounds_spent = std::max(start.rounds_spent, ledger.value_or(0));
  const int64_t lost = start.rounds_spent - start.history.rounds();
  training.set_lost_rounds(lost);
  if (lost == 0) return;
  warnings << fmt::format("warning: {} replayed round{} again towards epsilon{}\n", lost,
                          lost == 1 ? " counts" : "s count",
                          wanted.identity.contains("privacy.target_epsilon")
                              ? ", which will end above privacy.target_epsilon"
                              : "");
}

}  // namespace

bool has_progress(const fs::path& unfinished) {
  return fs::exists(unfinished / layout::kRecord) &&
         (!list_checkpoints(unfinished).empty() || fs::exists(unfinished / layout::kLedger));
}

Start resume(const RunFolder& folder, const RunRecord& wanted, Training& training,
             std::ostream& warnings) {
  Start start{.source = folder.unfinished()};
  std::optional<RunRecord> record = read_run_record(start.source);
  // A run that had only begun has nothing to lose to a changed experiment.
  if (!record || (!has_progress(start.source) && record->identity != wanted.identity)) {
    start.source = folder.path();
    record = read_run_record(start.source);
  }
  if (!record) return {};
  check_same(folder, record->identity, wanted.identity);
  if (has_progress(start.source)) check_privacy_target(folder, *record, wanted);

  std::vector<fs::path> damaged;
  if (std::optional<CheckpointReader> reader = open_newest(start.source, damaged, warnings)) {
    const Checkpoint& checkpoint = reader->checkpoint();
    check_same(folder, checkpoint.identity, wanted.identity);
    if (checkpoint.history.rounds() > wanted.rounds) {
      throw ValueError("{}: cannot resume with rounds = {}, because the run has already done {}",
                       folder.path().string(), wanted.rounds, checkpoint.history.rounds());
    }
    training.restore(checkpoint.history.rounds(), checkpoint.state);
    if (ClientStateStore* clients = training.client_states()) reader->read_clients(*clients);
    start.history = checkpoint.history;
    start.rounds_spent = checkpoint.rounds_spent;
    if (record->hansa_version != wanted.hansa_version) {
      warnings << fmt::format(
          "warning: this run was saved by Hansa {}, so its results may differ from an unbroken "
          "run's\n",
          record->hansa_version);
    }
  }
  start.is_complete = start.source == folder.path() && damaged.empty() && training.is_finished() &&
                      fs::exists(start.source / layout::kModel) &&
                      fs::exists(start.source / layout::kMetrics);
  if (training.is_private() && !start.is_complete)
    count_spending(start, wanted, training, warnings);

  // They would pass for the newest ones, and push sound ones out.
  if (start.source == folder.unfinished()) {
    for (const fs::path& file : damaged) fs::remove(file);
  }
  return start;
}

}  // namespace hansa::program
