#include "hansa/runtime/client_stage.h"

#include <atomic>
#include <map>

#include "hansa/base/profile.h"
#include "hansa/base/random.h"
#include "hansa/runtime/bundle.h"
#include "hansa/runtime/cohort_queue.h"
#include "hansa/runtime/tree_reducer.h"

namespace hansa::internal {
namespace {

using compiler::Aggregation;

int64_t bytes_to_send(const Tensor& tensor) {
  if (is_plain(tensor.dtype())) return static_cast<int64_t>(tensor.bytes());
  int64_t bytes = 0;
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) bytes += std::ssize(text);
  }
  return bytes;
}

class ClientStage {
 public:
  ClientStage(const compiler::Stage& stage, const StageSinks& sinks, CallState& call,
              size_t workers, const CallOptions& options)
      : stage_(stage),
        sinks_(sinks),
        call_(call),
        ids_(call.arguments.client_ids()),
        options_(options),
        trees_(stage, Aggregation::Kind::kTree),
        folds_(stage, Aggregation::Kind::kFold),
        collects_(stage, Aggregation::Kind::kCollect),
        queue_(ids_.size(), workers, !folds_.empty(), call.arguments.client_costs()),
        tree_(ids_.size()),
        fold_runners_(folds_.make_runners(call.program)),
        fold_state_(folds_.initial(call.store)),
        collected_(collects_.empty() ? 0 : ids_.size()) {
    for (size_t index = 0; index < stage.kept.size(); ++index) {
      if (!sinks.drops(index)) call.store.clients[stage.kept[index]].resize(ids_.size());
    }
  }

  void work() {
    RoutineRunner runner(call_.program, stage_.client);
    std::vector<RoutineRunner> tree_runners = trees_.make_runners(call_.program);
    const auto merge = [&](Tensors& left, Tensors& right) {
      trees_.combine(tree_runners, left, right, call_.store, 0);
    };
    // The finished subtrees of the current run, largest first, as the bits of a binary counter.
    std::vector<Tensors> subtrees;
    int64_t sent = 0;
    while (const auto run = queue_.take()) {
      size_t position = run->first;
      try {
        size_t height = 0;
        for (size_t done = 1; done <= run->size; ++done) {
          position = run->first + done - 1;
          if (subtrees.size() == height) subtrees.emplace_back();
          run_client(runner, position, subtrees[height++], sent);
          for (size_t carry = done; carry % 2 == 0; carry /= 2, --height)
            merge(subtrees[height - 2], subtrees[height - 1]);
        }
        if (!trees_.empty()) tree_.add(run->first, run->size, std::move(subtrees[0]), merge);
        report(run->size);
      } catch (...) {
        queue_.fail(position);
      }
    }
    sent_ += sent;
  }

  void finish() {
    queue_.rethrow();
    if (options_.traffic != nullptr) add_traffic(*options_.traffic);
    trees_.store_outputs(tree_.root() ? std::move(*tree_.root()) : trees_.initial(call_.store),
                         call_.store);
    folds_.store_outputs(std::move(fold_state_), call_.store);
    collects_.store_sequences(collected_, call_.store);
  }

 private:
  uint64_t key_of(size_t position) const { return derive_key(call_.random_key, ids_[position]); }

  void add_traffic(Traffic& traffic) const {
    for (const compiler::ValueId id : stage_.client.captured) {
      const compiler::ValueInfo& info = call_.program.staged.values[id];
      if (!info.per_client && !info.is_fixed)
        traffic.down += bytes_to_send(call_.store.server[id]) * std::ssize(ids_);
    }
    traffic.up += sent_;
  }

  void run_client(RoutineRunner& runner, size_t position, Tensors& tree_inputs, int64_t& sent) {
    const ProfiledSpan span(Profile::Level::kClient,
                            [&] { return describe_client(ids_[position]); });
    Store& store = call_.store;
    auto parameter = runner.parameters().begin();
    for (const compiler::ValueId id : stage_.client.captured) {
      *parameter++ = call_.program.staged.values[id].per_client ? store.clients[id][position]
                                                                : store.server[id];
    }
    const std::span<Tensor> results =
        with_context([&] { return describe_client(ids_[position]); },
                     [&] {
                       return runner.run({key_of(position), &call_.arguments, position});
                     });
    const std::span<Tensor> kept = results.last(stage_.kept.size());
    if (options_.traffic != nullptr) {
      for (const Tensor& input : results.first(results.size() - kept.size()))
        sent += bytes_to_send(input);
    }
    for (const SunkField& field : sinks_.fields) field.feed(ids_[position], position, kept, store);
    for (size_t index = 0; index < kept.size(); ++index) {
      if (sinks_.drops(index)) {
        kept[index].reset();
      } else {
        store.clients[stage_.kept[index]][position] = std::move(kept[index]);
      }
    }
    trees_.take_inputs(results, tree_inputs);
    if (!collects_.empty()) collects_.take_inputs(results, collected_[position]);
    if (!folds_.empty()) fold_in_order(position, results);
  }

  /// The worker that brings the next client in order folds it, and any that were waiting for it.
  void fold_in_order(size_t position, std::span<Tensor> results) {
    std::unique_lock lock(fold_mutex_);
    folds_.take_inputs(results, unfolded_[position]);
    while (auto next = unfolded_.extract(folded_)) {
      lock.unlock();
      try {
        with_context([&] { return describe_client(ids_[next.key()]); },
                     [&] {
                       folds_.combine(fold_runners_, fold_state_, next.mapped(), call_.store,
                                      key_of(next.key()));
                     });
      } catch (...) {
        queue_.fail(next.key());
        return;
      }
      lock.lock();
      queue_.set_folded(++folded_);
    }
  }

  void report(size_t finished) {
    if (!options_.on_progress) return;
    const std::lock_guard lock(progress_mutex_);
    options_.on_progress(done_ += finished, ids_.size());
  }

  const compiler::Stage& stage_;
  const StageSinks& sinks_;
  CallState& call_;
  const std::vector<std::string>& ids_;
  const CallOptions& options_;
  Bundle trees_;
  Bundle folds_;
  Bundle collects_;
  CohortQueue queue_;
  TreeReducer<Tensors> tree_;

  std::mutex fold_mutex_;
  std::map<size_t, Tensors> unfolded_;
  size_t folded_ = 0;
  std::vector<RoutineRunner> fold_runners_;
  Tensors fold_state_;

  std::vector<Tensors> collected_;
  std::mutex progress_mutex_;
  size_t done_ = 0;
  std::atomic<int64_t> sent_ = 0;
};

}  // namespace

void run_client_stage(const compiler::Stage& stage, const StageSinks& sinks, CallState& call,
                      ThreadPool& pool, const CallOptions& options) {
  const size_t workers = std::clamp<size_t>(call.arguments.client_ids().size(), 1, pool.size());
  ClientStage run(stage, sinks, call, workers, options);
  pool.run(static_cast<int>(workers), [&] { run.work(); });
  run.finish();
}

}  // namespace hansa::internal
