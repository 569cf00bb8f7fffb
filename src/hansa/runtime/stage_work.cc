#include "hansa/runtime/stage_work.h"

#include "hansa/base/profile.h"
#include "hansa/base/random.h"
#include "hansa/runtime/stage_waves.h"
#include "hansa/runtime/waiting_sums.h"

namespace hansa::internal {
namespace {

using compiler::Aggregation;

// What the longest run of clients holds at once.
constexpr size_t kMostSubtrees = 6;

int64_t bytes_to_send(const Tensor& tensor) {
  if (is_plain(tensor.dtype())) return static_cast<int64_t>(tensor.bytes());
  int64_t bytes = 0;
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) bytes += std::ssize(text);
  }
  return bytes;
}

/// A sum's result for no clients is as large as any other, and would be held all through the stage.
void drop_empty_results(const compiler::Stage& stage, Store& store) {
  const std::set<compiler::ValueId> unread = unread_by_clients(stage, false);
  for (const Aggregation& aggregation : stage.aggregations) {
    for (const compiler::ValueId id : aggregation.initial) {
      if (unread.contains(id)) store.server[id].reset();
    }
  }
}

}  // namespace

StageWork::StageWork(const compiler::Stage& stage, const StageSinks& sinks, CallState& call,
                     size_t workers, const CallOptions& options,
                     const std::vector<size_t>& elsewhere)
    : stage_(stage),
      sinks_(sinks),
      call_(call),
      ids_(call.arguments.client_ids()),
      options_(options),
      workers_(static_cast<int>(workers)),
      elsewhere_(elsewhere),
      clients_here_(ids_.size() - elsewhere.size()),
      trees_(stage, Aggregation::Kind::kTree),
      folds_(stage, Aggregation::Kind::kFold),
      collects_(stage, Aggregation::Kind::kCollect),
      queue_(ids_.size(), workers, !folds_.empty(), call.arguments.client_costs(), elsewhere),
      tree_(ids_.size(),
            [workers](Tensors& sum, size_t count) {
              return may_wait_in_memory(sum, count, workers) ? nullptr
                                                             : put_in_file(std::move(sum));
            }),
      fold_runners_(folds_.make_runners(call.program)),
      fold_state_(folds_.initial(call.store)),
      collected_(collects_.empty() ? 0 : ids_.size()) {
  if (!ids_.empty()) drop_empty_results(stage, call.store);
  for (size_t index = 0; index < stage.kept.size(); ++index) {
    if (!sinks.drops(index)) call.store.clients[stage.kept[index]].resize(ids_.size());
  }
}

bool StageWork::uses_device() const {
  return call_.program.device && call_.program.device->clients(stage_).uses_device();
}

bool StageWork::look_ahead(ThreadPool& pool) {
  if (uses_device())
    ahead_ = std::make_shared<StageWaves>(*this, call_.program.device->apart(stage_), pool);
  return ahead_ != nullptr;
}

void StageWork::run(ThreadPool& pool) {
  if (uses_device()) return StageWaves(*this, call_.program.device->clients(stage_), pool).run();
  pool.run(workers_, [&] { work(); });
}

/// An empty list stands for clients whose share is in another node.
void StageWork::merge(std::vector<RoutineRunner>& runners, Tensors& left, Tensors& right) const {
  if (left.empty()) left.swap(right);
  if (!right.empty()) trees_.combine(runners, left, right, call_.store, 0);
}

void StageWork::work() {
  RoutineRunner runner(call_.program, stage_.client);
  std::vector<RoutineRunner> tree_runners = trees_.make_runners(call_.program);
  const auto merge = [&](Tensors& left, Tensors& right) { this->merge(tree_runners, left, right); };
  // The finished subtrees of the current run, largest first, as the bits of a binary counter.
  std::vector<Tensors> subtrees;
  int64_t sent = 0;
  while (const auto run = queue_.take()) {
    size_t position = run->first;
    try {
      size_t height = 0;
      // Large sums wait only in the tree, which bounds their memory.
      bool is_large = false;
      for (size_t done = 1; done <= run->size; ++done) {
        position = run->first + done - 1;
        if (subtrees.size() == height) subtrees.emplace_back();
        const std::span<Tensor> inputs = run_client(runner, position, sent);
        trees_.take_inputs(inputs, subtrees[height++]);
        if (!collects_.empty()) collects_.take_inputs(inputs, collected_[position]);
        if (!folds_.empty()) fold_in_order(position, inputs);
        if (done == 1) is_large = !may_wait_in_memory(subtrees[0], kMostSubtrees, 0);
        if (is_large) {
          tree_.add(position, 1, std::move(subtrees[--height]), merge);
          continue;
        }
        for (size_t carry = done; carry % 2 == 0; carry /= 2, --height)
          merge(subtrees[height - 2], subtrees[height - 1]);
      }
      if (!trees_.empty() && !is_large)
        tree_.add(run->first, run->size, std::move(subtrees[0]), merge);
      report(run->size);
    } catch (...) {
      queue_.fail(position);
    }
  }
  sent_ += sent;
}

void StageWork::finish() {
  if (options_.traffic != nullptr) {
    for (const compiler::ValueId id : stage_.client.captured) {
      const compiler::ValueInfo& info = call_.program.staged.values[id];
      if (!info.per_client && !info.is_fixed)
        options_.traffic->down += bytes_to_send(call_.store.server[id]) * std::ssize(ids_);
    }
    options_.traffic->up += sent_;
  }
  trees_.store_outputs(tree_.root() ? std::move(*tree_.root()) : trees_.initial(call_.store),
                       call_.store);
  folds_.store_outputs(std::move(fold_state_), call_.store);
  collects_.store_sequences(collected_, call_.store);
}

Tensors StageWork::run_apart(RoutineRunner& runner, size_t position) {
  int64_t sent = 0;
  std::optional<Tensors> made = ahead_ ? ahead_->take(position) : std::nullopt;
  const std::span<Tensor> inputs =
      made ? deliver(*made, position, sent) : run_client(runner, position, sent);
  sent_ += sent;
  report(1);
  return {std::move_iterator(inputs.begin()), std::move_iterator(inputs.end())};
}

void StageWork::add_in_order(size_t position, Tensors inputs) {
  if (!collects_.empty()) collects_.take_inputs(inputs, collected_[position]);
  Tensors part;
  folds_.take_inputs(inputs, part);
  fold(position, part);
  trees_.take_inputs(inputs, part);
  if (!trees_.empty()) add_subtree(position, 1, std::move(part));
}

void StageWork::add_subtree(size_t first, size_t size, Tensors sums) {
  if (subtree_runners_.empty()) subtree_runners_ = trees_.make_runners(call_.program);
  tree_.add(first, size, std::move(sums),
            [&](Tensors& left, Tensors& right) { merge(subtree_runners_, left, right); });
}

uint64_t StageWork::key_of(size_t position) const {
  return derive_key(call_.random_key, ids_[position]);
}

std::span<Tensor> StageWork::run_client(RoutineRunner& runner, size_t position, int64_t& sent) {
  const ProfiledSpan span(Profile::Level::kClient, [&] { return describe_client(ids_[position]); });
  Store& store = call_.store;
  auto parameter = runner.parameters().begin();
  for (const compiler::ValueId id : stage_.client.captured) {
    *parameter++ =
        call_.program.staged.values[id].per_client ? store.clients[id][position] : store.server[id];
  }
  const std::span<Tensor> results =
      with_context([&] { return describe_client(ids_[position]); },
                   [&] {
                     return runner.run({key_of(position), &call_.arguments, position});
                   });
  return deliver(results, position, sent);
}

std::span<Tensor> StageWork::deliver(std::span<Tensor> results, size_t position, int64_t& sent) {
  Store& store = call_.store;
  const std::span<Tensor> kept = results.last(stage_.kept.size());
  const std::span<Tensor> inputs = results.first(results.size() - kept.size());
  if (options_.traffic != nullptr) {
    for (const Tensor& input : inputs) sent += bytes_to_send(input);
  }
  for (const SunkField& field : sinks_.fields) field.feed(ids_[position], position, kept, store);
  for (size_t index = 0; index < kept.size(); ++index) {
    if (sinks_.drops(index)) {
      kept[index].reset();
    } else {
      store.clients[stage_.kept[index]][position] = std::move(kept[index]);
    }
  }
  return inputs;
}

/// The worker that brings the next client in order folds it, and any that were waiting for it.
void StageWork::fold_in_order(size_t position, std::span<Tensor> inputs) {
  std::unique_lock lock(fold_mutex_);
  folds_.take_inputs(inputs, unfolded_[position]);
  while (auto next = unfolded_.extract(folded_)) {
    lock.unlock();
    try {
      fold(next.key(), next.mapped());
    } catch (...) {
      queue_.fail(next.key());
      return;
    }
    lock.lock();
    queue_.set_folded(++folded_);
  }
}

void StageWork::fold(size_t position, Tensors& inputs) {
  with_context(
      [&] { return describe_client(ids_[position]); },
      [&] { folds_.combine(fold_runners_, fold_state_, inputs, call_.store, key_of(position)); });
}

void StageWork::report(size_t finished) {
  if (!options_.on_progress) return;
  const std::lock_guard lock(progress_mutex_);
  options_.on_progress(done_ += finished, clients_here_);
}

}  // namespace hansa::internal
