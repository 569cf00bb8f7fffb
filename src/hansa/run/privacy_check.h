// Internal. Whether a process keeps to a run's privacy. It reads the compiled stages, so it does
// not matter who wrote the process, or how.
#pragma once

#include "hansa/run/algorithm.h"

namespace hansa::program {

/// Throws a `ValueError`, with the value and its user's line, unless all that the process keeps of
/// its clients has passed the noise of `setup`, which is private, in one draw a round.
void check_private(const Setup& setup, const learning::LearningProcess& process);

/// `output`, a result of `process.next`, with only the metrics that have passed the noise.
Traced without_exact_metrics(const learning::LearningProcess& process, const Traced& output);

/// Whether the process's server draws privacy noise.
bool draws_noise(const learning::LearningProcess& process);

}  // namespace hansa::program
