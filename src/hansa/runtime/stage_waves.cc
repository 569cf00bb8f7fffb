#include "hansa/runtime/stage_waves.h"

namespace hansa::internal {
namespace {

constexpr size_t kMostClients = 1024;
/// Where nothing tells how large their datasets are.
constexpr size_t kMostWithoutCosts = 256;
/// For what a wave's clients load and give, apart from their datasets.
constexpr int64_t kMostBytes = int64_t{2} << 30;
/// For those datasets, in the units of the clients' costs, which are examples where Hansa sets
/// them.
constexpr double kMostCost = 1 << 18;

int64_t known_bytes(const Type& type) {
  int64_t bytes = 0;
  for (const Type& leaf : type.leaves()) {
    if (leaf.is_tensor() && leaf.shape().is_static())
      bytes += leaf.shape().elements() * static_cast<int64_t>(size_of(leaf.dtype()));
  }
  return bytes;
}

/// With `may_stay`, they may hold on to the device's memory. Totals have no tensor.
Tensors results_of(const std::vector<Column>& columns, size_t party, bool may_stay) {
  Tensors results;
  for (const Column& column : columns) {
    const Tensor own = column.empty() ? Tensor() : compiler::member(column, party);
    results.push_back(may_stay || own.is_host() ? own : own.clone());
  }
  return results;
}

}  // namespace

StageWaves::StageWaves(StageWork& work, const SplitRoutine& routine, ThreadPool& pool)
    : work_(work),
      pool_(pool),
      routine_(routine),
      tree_runners_(work.trees_.make_runners(work.call_.program)) {
  for (size_t position = 0; position < work.ids_.size(); ++position) {
    if (!std::ranges::binary_search(work.elsewhere_, position)) positions_.push_back(position);
  }
}

std::optional<Tensors> StageWaves::take(size_t position) {
  if (ahead_.empty() || position > ahead_.back()) {
    const Wave waiting(std::ranges::lower_bound(positions_, position), positions_.end());
    ahead_ = waiting.first(wave_size(waiting));
    made_.reset();
    made_ = compute(ahead_);
  }
  if (!made_) return std::nullopt;
  return results_of(*made_, std::ranges::lower_bound(ahead_, position) - ahead_.begin(), false);
}

void StageWaves::run() {
  std::vector<size_t> order = positions_;
  const std::span<const double> costs = work_.call_.arguments.client_costs();
  if (!costs.empty() && work_.folds_.empty())
    std::ranges::stable_sort(order, [&](size_t a, size_t b) { return costs[a] > costs[b]; });
  for (Wave waiting = order; !waiting.empty();) {
    const Wave wave = waiting.first(wave_size(waiting));
    waiting = waiting.subspan(wave.size());
    // The error is that of the first client in the cohort that fails.
    if (std::ranges::min(wave) > first_failed_) continue;
    if (!run_together(wave, wave.size() == order.size())) {
      run_each(wave);
      if (first_failed_ == SIZE_MAX) routine_.note_host_succeeded();
    }
    work_.report(wave.size());
  }
  if (first_failed_ != SIZE_MAX || work_.trees_.empty()) return;
  for (const size_t position : positions_)
    work_.add_subtree(position, 1, std::exchange(totals_, {}));
}

/// The waves that are left come out about equal, so that they share a program.
size_t StageWaves::wave_size(Wave waiting) const {
  const compiler::StagedProgram& staged = work_.call_.program.staged;
  int64_t bytes = 1;
  for (const Type& input : staged.client_inputs) bytes += known_bytes(input);
  for (const compiler::ValueId id : work_.stage_.kept) bytes += known_bytes(staged.values[id].type);
  for (const compiler::Aggregation& aggregation : work_.stage_.aggregations) {
    if (aggregation.kind != compiler::Aggregation::Kind::kTree || !routine_.has_totals() ||
        routine_.returns_to_device())
      bytes += known_bytes(aggregation.sent);
  }
  size_t most = std::min(waiting.size(), std::clamp<size_t>(kMostBytes / bytes, 1, kMostClients));
  const std::span<const double> costs = work_.call_.arguments.client_costs();
  if (costs.empty()) most = std::min(most, kMostWithoutCosts);
  double cost = 0;
  for (size_t count = 0; count < most && !costs.empty(); ++count) {
    cost += costs[waiting[count]];
    if (cost > kMostCost && count > 0) most = count;
  }
  const size_t waves = (waiting.size() + most - 1) / most;
  return (waiting.size() + waves - 1) / waves;
}

std::optional<std::vector<Column>> StageWaves::compute(Wave wave) {
  CallState& call = work_.call_;
  std::vector<Party> parties;
  for (const size_t position : wave)
    parties.push_back({work_.key_of(position), &call.arguments, position});
  std::vector<Column> arguments;
  for (const compiler::ValueId id : work_.stage_.client.captured) {
    if (!call.program.staged.values[id].per_client) {
      arguments.push_back({call.store.server[id]});
      continue;
    }
    Column& column = arguments.emplace_back();
    for (const size_t position : wave) column.push_back(call.store.clients[id][position]);
  }
  return routine_.run_together(parties, std::move(arguments), totals_, pool_);
}

bool StageWaves::run_together(Wave wave, bool is_only) {
  const auto columns = compute(wave);
  if (!columns) return false;
  int64_t sent = 0;
  for (size_t party = 0; party < wave.size(); ++party) {
    Tensors results = results_of(*columns, party, is_only && work_.sinks_.fields.empty());
    guarded(wave[party], [&] {
      aggregate(wave[party], work_.deliver(results, wave[party], sent), !routine_.has_totals());
    });
  }
  if (routine_.has_totals()) {
    for (const Tensor& total : totals_) sent += static_cast<int64_t>(total.bytes() * wave.size());
  }
  work_.sent_ += sent;
  return true;
}

void StageWaves::run_each(Wave wave) {
  while (!wave.empty()) {
    const Wave some = wave.first(std::min<size_t>(wave.size(), work_.workers_));
    wave = wave.subspan(some.size());
    std::vector<std::optional<Tensors>> inputs(some.size());
    std::atomic<size_t> next = 0;
    pool_.run(static_cast<int>(some.size()), [&] {
      const size_t turn = next++;
      guarded(some[turn], [&] {
        RoutineRunner runner(work_.call_.program, work_.stage_.client);
        int64_t sent = 0;
        const std::span<Tensor> made = work_.run_client(runner, some[turn], sent);
        inputs[turn].emplace(std::move_iterator(made.begin()), std::move_iterator(made.end()));
        work_.sent_ += sent;
      });
    });
    for (size_t turn = 0; turn < some.size(); ++turn) {
      if (inputs[turn]) guarded(some[turn], [&] { aggregate(some[turn], *inputs[turn], true); });
    }
  }
}

void StageWaves::aggregate(size_t position, std::span<Tensor> inputs, bool has_trees) {
  if (!work_.collects_.empty()) work_.collects_.take_inputs(inputs, work_.collected_[position]);
  if (!work_.folds_.empty()) work_.fold_in_order(position, inputs);
  if (!has_trees) return;
  Tensors part;
  work_.trees_.take_inputs(inputs, part);
  work_.merge(tree_runners_, totals_, part);
}

void StageWaves::guarded(size_t position, const std::function<void()>& body) {
  if (position > first_failed_) return;
  try {
    body();
  } catch (const Error&) {
    work_.queue_.fail(position);
    for (size_t seen = first_failed_; position < seen;) {
      if (first_failed_.compare_exchange_weak(seen, position)) break;
    }
  }
}

}  // namespace hansa::internal
