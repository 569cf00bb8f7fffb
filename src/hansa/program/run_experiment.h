// An experiment from start to end, with progress, checkpoints and output files: what `hansa train`
// does. docs/runs.md describes the folder.
#pragma once

#include <iosfwd>

#include "hansa/program/experiment.h"
#include "hansa/run/options.h"

namespace hansa::program {

/// Checks all input before it touches the folder. An earlier run's files stay until the last round
/// is done, and then move to a folder beside this one, unless the new results hold all of theirs.
RunEnd run_experiment(const Experiment& experiment, const RunOptions& options, std::ostream& out,
                      std::ostream& warnings);

}  // namespace hansa::program
