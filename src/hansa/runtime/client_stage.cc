#include "hansa/runtime/client_stage.h"

#include "hansa/runtime/stage_work.h"

namespace hansa::internal {

void run_client_stage(const compiler::Stage& stage, const StageSinks& sinks, CallState& call,
                      ThreadPool& pool, const CallOptions& options) {
  const size_t workers = std::clamp<size_t>(call.arguments.client_ids().size(), 1, pool.size());
  StageWork run(stage, sinks, call, workers, options);
  run.run(pool);
  run.queue().rethrow();
  run.finish();
}

}  // namespace hansa::internal
