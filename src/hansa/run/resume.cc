#include "hansa/run/resume.h"

#include <algorithm>
#include <ostream>

#include "hansa/formats/safetensors.h"
#include "hansa/run/checkpoint.h"
#include "hansa/run/layout.h"
#include "hansa/run/run_files.h"
#include "hansa/run/stored_run.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

void check_same(const RunFolder& folder, const Identity& before, const Identity& now) {
  const std::string changes = describe_changes(before, now);
  if (changes.empty()) return;
  const auto differs = [&](const char* key) {
    return before.contains(key) && now.contains(key) && before.at(key) != now.at(key);
  };
  const bool is_traced = fs::exists(folder.path() / layout::kTracedModel) ||
                         fs::exists(folder.unfinished() / layout::kTracedModel);
  throw ValueError(
      "{}: cannot resume, because the experiment has changed: {}. Undo that, or start a new run in "
      "another folder{}",
      folder.path().string(), changes,
      is_traced && differs(kModelFile)
          ? ". A model's first weights are part of it, so seed its framework before you make it"
          : "");
}

/// Its noise was fitted to its rounds, and other noise would need other accounting.
void check_privacy_target(const RunFolder& folder, const RunRecord& before, const RunRecord& now) {
  if (before.rounds == now.rounds || !now.identity.contains("privacy.target_epsilon")) return;
  throw ValueError(
      "{}: cannot resume with rounds = {}, because privacy.target_epsilon was shared out over {} "
      "rounds. Keep those; a run that sets privacy.noise_multiplier instead can be extended",
      folder.path().string(), now.rounds, before.rounds);
}

struct Opened {
  CheckpointReader reader;
  /// Of all its rounds.
  History history;
  bool lost_journal = false;
};

Opened open_checkpoint(const fs::path& file, const fs::path& journal, const fs::path& metrics,
                       std::ostream& warnings) {
  CheckpointReader reader(file);
  const Checkpoint& checkpoint = reader.checkpoint();
  if (auto history = history_from_journal(journal, checkpoint.earlier, checkpoint.history))
    return {std::move(reader), *std::move(history)};
  auto history = history_from_metrics(metrics, checkpoint.earlier, checkpoint.history);
  if (!history) {
    throw DamageError("{}: neither {} nor {} has the metrics of its first {} rounds", file.string(),
                      journal.string(), metrics.string(), checkpoint.earlier.rounds);
  }
  warnings << fmt::format("warning: {} is missing or damaged; restoring it from {}\n",
                          journal.string(), metrics.string());
  return {std::move(reader), *std::move(history), true};
}

/// The newest that is sound; those before it in the list are added to `damaged`.
std::optional<Opened> open_newest(const fs::path& source, const fs::path& metrics,
                                  std::vector<fs::path>& damaged, std::ostream& warnings) {
  const std::vector<fs::path> files = list_checkpoints(source);
  for (const fs::path& file : files) {
    try {
      return open_checkpoint(file, journal_in(source), metrics, warnings);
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

/// The rows of the unfinished run's metrics.
int64_t rounds_shown(const RunFolder& folder) {
  const fs::path rows = folder.path() / layout::kUnfinishedMetrics;
  if (!fs::exists(rows)) return 0;
  int64_t lines = 0;
  InputFile file(rows);
  file.stream(file.size(),
              [&](std::string_view piece) { lines += std::ranges::count(piece, '\n'); });
  return std::max<int64_t>(lines - 1, 0);
}

/// `shown` rounds have rows, and so count whatever the ledger says.
void count_spending(Start& start, int64_t shown, const RunRecord& wanted, Rounds& training,
                    std::ostream& warnings) {
  const int64_t ledger = read_ledger(start.source).value_or(0);
  const int64_t known = start.rounds_spent + std::max<int64_t>(shown - start.history.rounds(), 0);
  if (ledger < known) {
    warnings << fmt::format(
        "warning: {} is missing or out of date, so epsilon counts only the rounds that the "
        "checkpoint and the metrics show\n",
        (start.source / layout::kLedger).string());
  }
  start.rounds_spent = std::max(known, ledger);
  const int64_t lost = start.rounds_spent - start.history.rounds();
  training.set_lost_rounds(lost);
  if (lost == 0) return;
  warnings << fmt::format("warning: {} replayed round{} again towards epsilon{}\n", lost,
                          lost == 1 ? " counts" : "s count",
                          wanted.identity.contains("privacy.target_epsilon")
                              ? ", which will end above privacy.target_epsilon"
                              : "");
}

void check_rounds(const RunFolder& folder, int64_t done, const RunRecord& wanted) {
  if (done <= wanted.rounds) return;
  throw ValueError("{}: cannot resume with rounds = {}, because the run has already done {}",
                   folder.path().string(), wanted.rounds, done);
}

bool goes_further(const RunRecord& finished, const RunRecord& wanted) {
  return wanted.rounds > finished.rounds && !finished.stopped_after;
}

/// Training it anew would give another model, or spend its privacy again.
void check_needs_no_checkpoint(const RunFolder& folder, const RunRecord& record,
                               const RunRecord& wanted, const std::string& damage) {
  const auto data = record.identity.find(kWholeData);
  const std::string need = goes_further(record, wanted)
                               ? fmt::format("go on after round {}", record.rounds)
                           : !damage.empty() ? fmt::format("restore its results ({})", damage)
                           : data != record.identity.end() && data->second == kHidden
                               ? "tell whether its private data has changed"
                               : "";
  if (need.empty()) return;
  throw ValueError(
      "{}: the run has finished, and cannot {} without its checkpoints, which are gone. Put them "
      "back, or start a new run in another folder",
      folder.path().string(), need);
}

void restore(Opened& opened, const RunFolder& folder, const RunRecord& wanted, Rounds& training,
             Start& start) {
  const Checkpoint& checkpoint = opened.reader.checkpoint();
  check_same(folder, checkpoint.identity, wanted.identity);
  check_rounds(folder, checkpoint.rounds(), wanted);
  training.restore(checkpoint.rounds(), checkpoint.state);
  if (ClientStateStore* clients = training.client_states()) opened.reader.read_clients(*clients);
  start.history = std::move(opened.history);
  start.rounds_journaled = checkpoint.earlier.rounds;
  start.rounds_spent = checkpoint.rounds_spent;
}

/// For a record without checksums.
bool has_model(const fs::path& folder, const Rounds& training) {
  const Safetensors saved = read_safetensors(folder / layout::kModel);
  const Value weights = training.weights();
  for (size_t index = 0; index < weights.size(); ++index) {
    const auto found = saved.tensors.find(weights.name(index));
    if (found == saved.tensors.end() || !identical(found->second, weights[index].tensor()))
      return false;
  }
  return true;
}

void note_version(const RunRecord& record, const RunRecord& wanted, std::ostream& warnings) {
  if (record.hansa_version == wanted.hansa_version) return;
  warnings << fmt::format(
      "warning: this run was saved by Hansa {}, so its results may differ from an unbroken run's\n",
      record.hansa_version);
}

Start resume_unfinished(const RunFolder& folder, const RunRecord& record, const RunRecord& wanted,
                        Rounds& training, std::ostream& warnings) {
  Start start{.source = folder.unfinished()};
  check_same(folder, record.identity, wanted.identity);
  check_privacy_target(folder, record, wanted);
  std::vector<fs::path> damaged;
  const fs::path metrics = folder.path() / layout::kUnfinishedMetrics;
  if (std::optional<Opened> opened = open_newest(start.source, metrics, damaged, warnings)) {
    restore(*opened, folder, wanted, training, start);
    note_version(record, wanted, warnings);
  }
  if (training.is_private())
    count_spending(start, rounds_shown(folder), wanted, training, warnings);
  // They would pass for the newest ones, and push sound ones out.
  for (const fs::path& file : damaged) fs::remove(file);
  return start;
}

Start resume_finished(const RunFolder& folder, const StoredRun& stored, const RunRecord& wanted,
                      Rounds& training, std::ostream& warnings) {
  const RunRecord& record = stored.record;
  Start start{.source = folder.path()};
  check_same(folder, record.identity, wanted.identity);
  // A checkpoint of a run that stopped early does not tell what was planned, but has the noise.
  if (!stored.lost_record || !record.identity.contains("evaluate.patience"))
    check_privacy_target(folder, record, wanted);
  check_rounds(folder, record.rounds_done(), wanted);
  std::string damage = stored.lost_record ? fmt::format("{} is missing or damaged", layout::kRecord)
                                          : describe_damage(start.source, record);
  std::vector<fs::path> damaged;
  std::optional<Opened> opened =
      open_newest(start.source, start.source / layout::kMetrics, damaged, warnings);
  if (opened) {
    restore(*opened, folder, wanted, training, start);
  } else {
    check_needs_no_checkpoint(folder, record, wanted, damage);
  }
  start.extends = training.rounds_done() == record.rounds_done();
  if (damage.empty() && record.files.empty() && start.extends && !has_model(start.source, training))
    damage = fmt::format("{} is not as the run wrote it", layout::kModel);
  start.is_damaged = !damage.empty();
  // A damaged checkpoint is made again only where that gives the same model.
  start.is_complete = !goes_further(record, wanted) && damage.empty() &&
                      (damaged.empty() || !training.repeats_exactly()) &&
                      !(start.extends && opened && opened->lost_journal);
  if (start.is_complete) return start;
  if (!damage.empty()) {
    warnings << fmt::format("warning: {}: {}; restoring it from the checkpoint\n",
                            start.source.string(), damage);
  }
  note_version(record, wanted, warnings);
  if (training.is_private()) count_spending(start, 0, wanted, training, warnings);
  return start;
}

}  // namespace

Start resume(const RunFolder& folder, const RunRecord& wanted, Rounds& training,
             std::ostream& warnings) {
  const auto is_wanted = [&](const RunRecord& record) {
    return record.rounds == wanted.rounds &&
           describe_changes(record.identity, wanted.identity).empty();
  };
  const bool goes_on = has_progress(folder.unfinished());
  const std::optional<RunRecord> begun = goes_on
                                             ? read_finished_run(folder.unfinished()).value().record
                                             : read_run_record(folder.unfinished());
  if (begun && is_wanted(*begun)) {
    // A run that had only begun starts again, whatever finished before it.
    if (!goes_on && (!training.is_private() || rounds_shown(folder) == 0)) return {};
    return resume_unfinished(folder, *begun, wanted, training, warnings);
  }
  const std::optional<StoredRun> finished = read_finished_run(folder.path());
  if (goes_on && !(finished && is_wanted(finished->record)))
    return resume_unfinished(folder, *begun, wanted, training, warnings);
  return finished ? resume_finished(folder, *finished, wanted, training, warnings) : Start();
}

}  // namespace hansa::program
