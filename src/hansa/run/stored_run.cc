#include "hansa/run/stored_run.h"

#include "hansa/base/version.h"
#include "hansa/run/checkpoint.h"
#include "hansa/run/layout.h"

namespace hansa::program {

namespace fs = std::filesystem;

std::optional<StoredRun> read_checkpointed_run(const fs::path& folder) {
  for (const fs::path& file : list_checkpoints(folder)) {
    try {
      const CheckpointReader reader(file);
      const Checkpoint& checkpoint = reader.checkpoint();
      return StoredRun{{std::string(version()), checkpoint.rounds(), checkpoint.identity}, true};
    } catch (const DamageError&) {
      // An earlier one may be sound.
    } catch (const FileError&) {
      // It may be another user's.
    }
  }
  return std::nullopt;
}

std::optional<StoredRun> read_finished_run(const fs::path& folder) {
  try {
    if (std::optional<RunRecord> record = read_run_record(folder))
      return StoredRun{*std::move(record)};
  } catch (const DamageError&) {
    if (std::optional<StoredRun> run = read_checkpointed_run(folder)) return run;
    throw;
  }
  return read_checkpointed_run(folder);
}

bool has_progress(const fs::path& unfinished) {
  return fs::exists(unfinished / layout::kRecord) &&
         (!list_checkpoints(unfinished).empty() || fs::exists(unfinished / layout::kLedger));
}

bool has_diverged(const fs::path& folder) {
  return fs::exists(folder / layout::kUnfinished / layout::kDiverged);
}

std::optional<Identity> stored_identity(const fs::path& folder) {
  const fs::path finishing = folder / layout::kFinishing;
  const fs::path unfinished = folder / layout::kUnfinished;
  const std::optional<StoredRun> run =
      read_finished_run(fs::exists(finishing / layout::kRecord) ? finishing
                        : has_progress(unfinished)              ? unfinished
                                                                : folder);
  return run ? std::optional(run->record.identity) : std::nullopt;
}

bool keeps_first_defaults(const fs::path& folder) {
  const std::optional<Identity> identity = stored_identity(folder);
  return identity && is_first_version(*identity);
}

}  // namespace hansa::program
