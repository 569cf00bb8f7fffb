// Internal. The keys of an experiment that say what a run loads and saves.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "hansa/program/setting.h"

namespace hansa::program {

struct RunSettings {
  /// A checkpoint is due after every so many rounds, unless this is zero.
  int64_t checkpoint_every = 0;
  /// It is also due so long after the last. This may be infinite.
  double checkpoint_seconds = 0;
  int64_t checkpoints_kept = 0;
  bool tensorboard = false;
  bool label_distribution = false;
  /// Whether the run shows only what its epsilon covers.
  bool withholds = false;
  /// Whether it then writes the rest to a file of its own.
  bool diagnostics = false;
  /// A path.
  std::optional<Setting> initial_weights;
};

/// From `[checkpoint]`, `[output]`, `model.initial_weights` and `privacy.diagnostics` of the file's
/// top table. `first_defaults` is as `keeps_first_defaults` gives it.
RunSettings read_run_settings(const Setting& top, bool first_defaults = false);

/// Throws a `ValueError` if the run withholds exact figures, and has no place for those of `what`.
void check_may_tell_of_clients(const RunSettings& settings, std::string_view what);

}  // namespace hansa::program
