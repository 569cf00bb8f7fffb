// The rounds of an experiment, one at a time. It writes no results and prints nothing.
#pragma once

#include "hansa/program/experiment.h"
#include "hansa/run/options.h"
#include "hansa/run/rounds.h"

namespace hansa::program {

/// Turns `train.per_client_metrics` off, where it is on only by default.
void omit_default_client_rows(Experiment& experiment);

/// With the defaults of a run that began with version 1 of run.json.
Experiment with_first_defaults(Experiment experiment);

class Training : public Rounds {
 public:
  /// Reads the data, checks the experiment against it, and makes the first weights. Zero `threads`
  /// means the cores that the process may use; no result depends on it.
  explicit Training(const Experiment& experiment, int threads = 0,
                    std::shared_ptr<Ranks> ranks = nullptr);
  /// With the options' threads, ranks, engine and choice of cohorts.
  Training(const Experiment& experiment, const RunOptions& options);
};

}  // namespace hansa::program
