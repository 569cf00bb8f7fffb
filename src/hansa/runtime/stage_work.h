// Internal. The clients of one stage that this process runs, and what they add up to.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "hansa/runtime/bundle.h"
#include "hansa/runtime/cohort_queue.h"
#include "hansa/runtime/tree_reducer.h"

namespace hansa::internal {

class StageWaves;

class StageWork {
 public:
  /// `elsewhere` has the positions, in order, that other processes run.
  StageWork(const compiler::Stage& stage, const StageSinks& sinks, CallState& call, size_t workers,
            const CallOptions& options, const std::vector<size_t>& elsewhere = {});

  /// Runs this process's clients. A client's failure is left in `queue`.
  void run(ThreadPool& pool);
  /// Once every position is in, stores the aggregations' results and counts the traffic.
  void finish();

  // The parts of `run`, for a stage whose clients are spread over processes.

  CohortQueue& queue() { return queue_; }
  /// Whether a device steps the clients together. If so, one thread must then call `run_apart`, for
  /// this process's clients in order.
  bool look_ahead(ThreadPool& pool);
  /// Runs a client, and gives its inputs to all the aggregations.
  Tensors run_apart(RoutineRunner& runner, size_t position);
  /// Takes what `run_apart` gave. One thread calls it, for every position in turn.
  void add_in_order(size_t position, Tensors inputs);
  /// A finished node of the tree, whose sibling is not here. One thread calls these two.
  Tensors take_subtree(size_t first, size_t size) { return tree_.take(first, size); }
  void add_subtree(size_t first, size_t size, Tensors sums);
  /// Each position's inputs to the aggregations that keep them all; empty if there are none.
  std::vector<Tensors>& collected() { return collected_; }
  /// As `Traffic::up`.
  std::atomic<int64_t>& sent() { return sent_; }

 private:
  friend class StageWaves;

  bool uses_device() const;
  /// What each worker does.
  void work();
  void merge(std::vector<RoutineRunner>& runners, Tensors& left, Tensors& right) const;
  uint64_t key_of(size_t position) const;
  /// Feeds the sinks and stores what is kept. The result is the inputs of the aggregations.
  std::span<Tensor> run_client(RoutineRunner& runner, size_t position, int64_t& sent);
  /// The same, for a client whose routine has given these results.
  std::span<Tensor> deliver(std::span<Tensor> results, size_t position, int64_t& sent);
  void fold_in_order(size_t position, std::span<Tensor> inputs);
  void fold(size_t position, Tensors& inputs);
  void report(size_t finished);

  const compiler::Stage& stage_;
  const StageSinks& sinks_;
  CallState& call_;
  const std::vector<std::string>& ids_;
  const CallOptions& options_;
  int workers_;
  std::vector<size_t> elsewhere_;
  size_t clients_here_;
  Bundle trees_;
  Bundle folds_;
  Bundle collects_;
  CohortQueue queue_;
  TreeReducer<Tensors> tree_;
  std::vector<RoutineRunner> subtree_runners_;

  std::mutex fold_mutex_;
  std::map<size_t, Tensors> unfolded_;
  size_t folded_ = 0;
  std::vector<RoutineRunner> fold_runners_;
  Tensors fold_state_;

  std::shared_ptr<StageWaves> ahead_;
  std::vector<Tensors> collected_;
  std::mutex progress_mutex_;
  size_t done_ = 0;
  std::atomic<int64_t> sent_ = 0;
};

}  // namespace hansa::internal
