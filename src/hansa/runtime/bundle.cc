#include "hansa/runtime/bundle.h"

#include "hansa/runtime/plain_sums.h"

namespace hansa::internal {
namespace {

using compiler::Aggregation;

/// Adding would broadcast them, and hide the mistake.
void check_same_shapes(const Aggregation& aggregation, std::span<const Tensor> pair) {
  const size_t count = aggregation.inputs.size();
  for (size_t index = 0; index < count; ++index) {
    if (pair[index].shape() == pair[count + index].shape()) continue;
    throw ExecutionError("{}: clients sent tensors of different shapes, {} and {}",
                         aggregation.intrinsic, pair[index].shape(), pair[count + index].shape());
  }
}

}  // namespace

std::set<compiler::ValueId> unread_by_clients(const compiler::Stage& stage, bool may_be_empty) {
  std::set<compiler::ValueId> unread(stage.released.begin(), stage.released.end());
  const auto read = [&](const compiler::ValueIds& ids) {
    for (const compiler::ValueId id : ids) unread.erase(id);
  };
  read(stage.client.captured);
  for (const Aggregation& aggregation : stage.aggregations) {
    if (aggregation.combine) read(aggregation.combine->captured);
    if (may_be_empty || aggregation.kind != Aggregation::Kind::kTree) read(aggregation.initial);
  }
  return unread;
}

Bundle::Bundle(const compiler::Stage& stage, Aggregation::Kind kind) {
  size_t first_result = 0;
  for (const Aggregation& aggregation : stage.aggregations) {
    if (aggregation.kind == kind) members_.push_back({&aggregation, first_result});
    first_result += aggregation.inputs.size();
  }
}

std::vector<RoutineRunner> Bundle::make_runners(const LoadedProgram& program) const {
  std::vector<RoutineRunner> runners;
  runners.reserve(members_.size());
  for (const Member& member : members_) runners.emplace_back(program, *member.aggregation->combine);
  return runners;
}

void Bundle::take_inputs(std::span<Tensor> results, Tensors& inputs) const {
  inputs.clear();
  for (const auto& [aggregation, first] : members_) {
    std::ranges::move(results.subspan(first, aggregation->inputs.size()),
                      std::back_inserter(inputs));
  }
}

Tensors Bundle::initial(const Store& store) const {
  Tensors state;
  for (const Member& member : members_) {
    for (const compiler::ValueId id : member.aggregation->initial)
      state.push_back(store.server[id]);
  }
  return state;
}

void Bundle::combine(std::vector<RoutineRunner>& runners, std::span<Tensor> state,
                     std::span<Tensor> other, const Store& store, uint64_t key) const {
  for (size_t index = 0; index < members_.size(); ++index) {
    const Aggregation& aggregation = *members_[index].aggregation;
    const std::span<Tensor> left = state.first(aggregation.outputs.size());
    const std::span<Tensor> right = other.first(aggregation.inputs.size());
    state = state.subspan(left.size());
    other = other.subspan(right.size());
    if (add_in_place(aggregation, left, right)) continue;
    auto parameter = runners[index].parameters().begin();
    parameter = std::ranges::move(right, std::ranges::move(left, parameter).out).out;
    if (aggregation.kind == Aggregation::Kind::kTree)
      check_same_shapes(aggregation, runners[index].parameters());
    for (const compiler::ValueId id : aggregation.combine->captured)
      *parameter++ = store.server[id];
    std::ranges::move(with_context([&] { return to_string(aggregation.intrinsic); },
                                   [&] { return runners[index].run({key}); }),
                      left.begin());
  }
}

void Bundle::store_outputs(Tensors state, Store& store) const {
  auto tensor = state.begin();
  for (const Member& member : members_) {
    for (const compiler::ValueId id : member.aggregation->outputs)
      store.server[id] = std::move(*tensor++);
  }
}

void Bundle::store_sequences(const std::vector<Tensors>& sent, Store& store) const {
  size_t first = 0;
  for (const Member& member : members_) {
    const size_t count = member.aggregation->inputs.size();
    std::vector<Tensors> elements;
    for (const std::span<const Tensor> client : sent) {
      const auto mine = client.subspan(first, count);
      elements.emplace_back(mine.begin(), mine.end());
    }
    store.server[member.aggregation->outputs[0]] = to_tensor(make_dataset(std::move(elements)));
    first += count;
  }
}

}  // namespace hansa::internal
