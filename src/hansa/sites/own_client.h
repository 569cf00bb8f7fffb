// Internal. The runner's link to the client that a site has installed, which `hansa.join` runs.
//
// Each task is one connection to a local socket, with a `Pipe`'s messages:
//
//   runner   the task's JSON; "ROUND SEED RESAMPLE", the last 0 or 1; each parameter's elements
//   client   an empty message; the examples and then the task's metrics, as float64; each change
//
// In place of the empty message, the client may send why it failed.
#pragma once

#include <filesystem>
#include <span>

#include "hansa/compiler/stages.h"
#include "hansa/program/plain/task.h"
#include "hansa/sites/site_settings.h"

namespace hansa::sites {

/// Throws a `ValueError`, which the coordinator may see, if the site lacks the examples or the
/// client that the program needs. `task` is set if it needs the latter.
void check_site_can_run(const SiteSettings& settings, const compiler::StagedProgram& program,
                        const std::optional<program::PlainTask>& task);

struct OwnFit {
  uint64_t round = 0;
  uint64_t seed = 0;
  /// Whether the client must train on a resample, or else fail.
  bool resamples = false;
};

/// Gives a value of the task's `answer_type`. Throws an `ExecutionError` if the client fails.
Value ask_own_client(const std::filesystem::path& socket, const program::PlainTask& task,
                     std::span<const Tensor> parameters, const OwnFit& fit);

}  // namespace hansa::sites
