// Reports on disk: what `hansa report` and the end of a sweep do.
#pragma once

#include <filesystem>
#include <iosfwd>
#include <vector>

#include "hansa/program/sweep.h"

namespace hansa::report {

/// Writes the page about these runs and sweeps, and prints their summary.
void write_report(const std::vector<std::filesystem::path>& folders,
                  const std::filesystem::path& file, std::ostream& out, std::ostream& warnings);

/// `run_sweep`, and then its folder's report, also if some runs diverged.
program::RunEnd run_sweep_with_report(const program::Sweep& sweep,
                                      const program::RunOptions& options, std::ostream& out,
                                      std::ostream& warnings);

}  // namespace hansa::report
