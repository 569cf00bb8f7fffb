// Internal. One client stage, on all ranks at once.
#pragma once

#include <vector>

#include "hansa/ranks/meeting.h"
#include "hansa/runtime/bundle.h"

namespace hansa::internal {

struct Share {
  /// Each position's rank.
  std::vector<int> owners;
  /// Whether each client's inputs go to rank 0, which takes them in cohort order. Otherwise ranks
  /// add up their own clients, and exchange whole subtrees.
  bool in_order = false;
};

/// As `run_client_stage`. Rank 0 ends with the aggregations' results, and with every client's kept
/// values that the call returns; each other rank has its own clients' kept values.
void run_shared_stage(Meeting& meeting, const Share& share, size_t stage, const StageSinks& sinks,
                      CallState& call, ThreadPool& pool, const CallOptions& options);

}  // namespace hansa::internal
