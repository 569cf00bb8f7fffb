// Internal. Streams a cohort through one stage.
#pragma once

#include <vector>

#include "hansa/base/threads.h"
#include "hansa/runtime/routine_runner.h"
#include "hansa/runtime/sinks.h"

namespace hansa::internal {

/// The values of one call that outlive a routine, by id.
struct Store {
  std::vector<Tensor> server;
  /// One tensor per position, for the client values that are kept.
  std::vector<std::vector<Tensor>> clients;
};

struct CallState {
  const LoadedProgram& program;
  const Arguments& arguments;
  uint64_t random_key;
  Store store;
};

/// Runs the stage's client routine once per client, feeds the sinks, and stores its aggregations'
/// results and the values that it keeps. If several clients fail, the error is that of the first in
/// the cohort.
void run_client_stage(const compiler::Stage& stage, const StageSinks& sinks, CallState& call,
                      ThreadPool& pool, const CallOptions& options);

/// Does the job of `run_client_stage` for clients that are not in this process.
class StageRunner {
 public:
  virtual ~StageRunner() = default;

  /// `stage` is an index into the stages of `call.program`, which `computation` compiled to.
  virtual void run(const Computation& computation, size_t stage, const StageSinks& sinks,
                   CallState& call, ThreadPool& pool, const CallOptions& options) = 0;
};

}  // namespace hansa::internal
