// Internal. Whether a run that has done its rounds has a model that is worth keeping.
#pragma once

#include <string>

#include "hansa/run/round_result.h"
#include "hansa/run/run_logs.h"

namespace hansa::program {

/// Why the run counts as diverged; empty if it does not. It reads only what `history` shows, and
/// what `last` says of the model, so a private run's verdict tells no more than its results.
std::string describe_divergence(const History& history, const RoundResult& last);

/// The part of that which needs only what `result` says of its model.
std::string describe_unsound_model(const RoundResult& result);
/// The part which needs only the first `rounds` of `history`.
std::string describe_failed_rounds(const History& history, int64_t rounds);

}  // namespace hansa::program
