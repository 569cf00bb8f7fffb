// Internal. Any learning process as a run's algorithm.
#pragma once

#include "hansa/program/traced/program_file.h"
#include "hansa/run/algorithm.h"

namespace hansa::program {

/// Throws a `ValueError` that says what to add if the program's process lacks something that a run
/// needs. A private run checks it as `check_private` does, unless it `is_checked`.
std::unique_ptr<Algorithm> make_process_algorithm(const Setup& setup, const TracedProgram& program,
                                                  bool is_checked);

}  // namespace hansa::program
