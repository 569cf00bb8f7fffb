// Internal. Decides where a run starts, from what its folder holds.
#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>

#include "hansa/run/rounds.h"
#include "hansa/run/run_folder.h"
#include "hansa/run/run_logs.h"
#include "hansa/run/run_record.h"

namespace hansa::program {

struct Start {
  /// The folder with the files of the run that goes on; empty for a new run.
  std::filesystem::path source;
  History history;
  /// How many of its rounds are in the journal.
  int64_t rounds_journaled = 0;
  int64_t rounds_spent = 0;
  /// Whether the folder already has all that the run would write.
  bool is_complete = false;
  /// Whether it goes on from the last round of the folder's finished run.
  bool extends = false;
  /// Whether that run's results are not as it wrote them.
  bool is_damaged = false;
};

/// Restores `training` from the newest sound checkpoint of the folder's unfinished run or else of
/// its finished one, which also comes first if it alone is `wanted`. Throws a `ValueError`, having
/// changed no file, if that run is not `wanted`, is past its rounds, or lacks the checkpoint that
/// it needs.
Start resume(const RunFolder& folder, const RunRecord& wanted, Rounds& training,
             std::ostream& warnings);

}  // namespace hansa::program
