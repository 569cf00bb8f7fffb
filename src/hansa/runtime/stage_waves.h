// Internal. Takes a stage's clients through a device, in waves that the host's memory can hold.
#pragma once

#include "hansa/runtime/device_plan.h"
#include "hansa/runtime/stage_work.h"

namespace hansa::internal {

/// The longest clients come first, so that those that step together have like lengths. Sums follow
/// that order, and not the tree. A wave that the device will not take runs client by client.
class StageWaves {
 public:
  /// `routine` is the stage's, with totals or without.
  StageWaves(StageWork& work, const SplitRoutine& routine, ThreadPool& pool);

  void run();
  /// In place of `run`, for a routine without totals: the results of each client in turn. Nothing
  /// for one that must run alone.
  std::optional<Tensors> take(size_t position);

 private:
  using Wave = std::span<const size_t>;

  size_t wave_size(Wave waiting) const;
  std::optional<std::vector<Column>> compute(Wave wave);
  bool run_together(Wave wave, bool is_only);
  void run_each(Wave wave);
  /// Of a client's results, those for the aggregations.
  void aggregate(size_t position, std::span<Tensor> inputs, bool has_trees);
  /// Records a failure of the client, which `body` may throw.
  void guarded(size_t position, const std::function<void()>& body);

  StageWork& work_;
  ThreadPool& pool_;
  const SplitRoutine& routine_;
  std::vector<RoutineRunner> tree_runners_;
  /// Those of this process, in order.
  std::vector<size_t> positions_;
  /// The wave that `take` is in, and its results.
  Wave ahead_;
  std::optional<std::vector<Column>> made_;
  /// What the clients so far add up to in the trees.
  Tensors totals_;
  std::atomic<size_t> first_failed_ = SIZE_MAX;
};

}  // namespace hansa::internal
