#include "hansa/runtime/sinks.h"

#include "hansa/runtime/client_stage.h"

namespace hansa::internal {
namespace {

using compiler::ValueId;
using From = SunkField::Leaf::From;

void check_sinks(const Type& result, const std::map<std::string, Sink>& sinks) {
  for (const auto& [name, sink] : sinks) {
    with_context([&key = name] { return fmt::format("the sink '{}'", key); },
                 [&, &key = name, &function = sink] {
                   if (!is_per_client(result[key]))
                     throw TypeError("expected a field with a value per client, got {}",
                                     result[key]);
                   if (!function) throw ValueError("expected a function, got an empty one");
                 });
  }
}

/// For each value that outlives its routine, the first stage whose clients can see it.
std::vector<size_t> first_stages(const compiler::StagedProgram& program) {
  std::vector<size_t> first(program.values.size());
  for (size_t index = 0; index < program.stages.size(); ++index) {
    const compiler::Stage& stage = program.stages[index];
    for (const ValueId id : stage.server_outputs) first[id] = index;
    for (const ValueId id : stage.kept) first[id] = index;
    for (const compiler::Aggregation& aggregation : stage.aggregations) {
      for (const ValueId id : aggregation.outputs) first[id] = index + 1;
    }
  }
  return first;
}

}  // namespace

void SunkField::feed(const std::string& id, size_t position, std::span<const Tensor> kept,
                     const Store& store) const {
  std::vector<Tensor> tensors;
  tensors.reserve(leaves.size());
  for (const auto& [from, index] : leaves) {
    tensors.push_back(from == From::kThisStage ? kept[index]
                      : from == From::kServer  ? store.server[index]
                                               : store.clients[index][position]);
  }
  with_context([&] { return describe_client(id); },
               [&] { (*sink)(id, unflatten(tensors, member)); });
}

SinkPlan::SinkPlan(const compiler::StagedProgram& program,
                   const std::map<std::string, Sink>& sinks) {
  if (sinks.empty()) return;
  check_sinks(program.type.result(), sinks);
  const size_t end = program.stages.size();
  stages_.resize(end + 1);
  const std::vector<size_t> first = first_stages(program);
  std::vector<size_t> last(program.values.size());
  std::vector<size_t> place_in_kept(program.values.size());
  for (size_t stage = 0; stage < end; ++stage) {
    for (const ValueId id : program.stages[stage].client.captured) last[id] = stage;
    const compiler::ValueIds& kept = program.stages[stage].kept;
    for (size_t index = 0; index < kept.size(); ++index) place_in_kept[kept[index]] = index;
  }

  std::span<const ValueId> results = program.results;
  for (const Field& field : program.type.result().fields()) {
    const std::span<const ValueId> ids = results.first(field.type.leaf_count());
    results = results.subspan(ids.size());
    const auto sink = sinks.find(field.name);
    size_t stage = sink == sinks.end() ? end : 0;
    for (const ValueId id : ids) stage = std::max(stage, first[id]);
    while (stage < end && !program.stages[stage].has_clients()) ++stage;
    for (const ValueId id : ids) last[id] = std::max(last[id], stage);
    if (sink == sinks.end()) continue;

    SunkField sunk{&sink->second, field.type.member()};
    for (const ValueId id : ids) {
      const From from = !program.values[id].per_client ? From::kServer
                        : first[id] == stage           ? From::kThisStage
                                                       : From::kEarlierStage;
      sunk.leaves.push_back(
          {from, from == From::kThisStage ? place_in_kept[id] : static_cast<size_t>(id)});
    }
    stages_[stage].fields.push_back(std::move(sunk));
  }
  for (size_t stage = 0; stage < end; ++stage) {
    for (const ValueId id : program.stages[stage].kept)
      stages_[stage].dropped.push_back(last[id] <= stage ? 1 : 0);
  }
}

}  // namespace hansa::internal
