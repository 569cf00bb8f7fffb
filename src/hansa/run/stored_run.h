// Internal. The runs that a folder holds. Nothing here changes a file.
#pragma once

#include <filesystem>
#include <optional>

#include "hansa/run/run_record.h"

namespace hansa::program {

struct StoredRun {
  RunRecord record;
  /// Whether run.json is missing or damaged, so that `record` has only what a checkpoint tells.
  bool lost_record = false;
};

/// Not set if the folder has none. Throws a `ValueError` for a run.json that is not Hansa's.
std::optional<StoredRun> read_finished_run(const std::filesystem::path& folder);

/// What its newest checkpoint that can be read tells of it. That hides nothing.
std::optional<StoredRun> read_checkpointed_run(const std::filesystem::path& folder);

/// Whether an unfinished run has a checkpoint, or has spent privacy.
bool has_progress(const std::filesystem::path& unfinished);

/// Whether the folder's unfinished run did its rounds, and diverged.
bool has_diverged(const std::filesystem::path& folder);

/// That of the run which `--resume` would go on with.
std::optional<Identity> stored_identity(const std::filesystem::path& folder);

/// Whether that run began with version 1 of run.json. It then keeps the defaults that it began
/// with.
bool keeps_first_defaults(const std::filesystem::path& folder);

}  // namespace hansa::program
