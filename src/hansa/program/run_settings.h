// Internal. The keys of an experiment that say what a run loads and saves.
#pragma once

#include <cstdint>
#include <optional>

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
  /// A path.
  std::optional<Setting> initial_weights;
};

/// From `[checkpoint]`, `[output]` and `model.initial_weights` of the file's top table.
RunSettings read_run_settings(const Setting& top);

}  // namespace hansa::program
