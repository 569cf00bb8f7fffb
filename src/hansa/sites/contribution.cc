#include "hansa/sites/contribution.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "hansa/tensor/convert.h"
#include "hansa/tensor/dispatch.h"

namespace hansa::sites {
namespace {

using compiler::Aggregation;
using compiler::StagedProgram;
using compiler::ValueId;
using Needed = std::set<ValueId>;

/// The leaves of the part of the result at that path of names; none if there is no such part.
compiler::ValueIds result_leaves(const StagedProgram& program,
                                 std::initializer_list<const char*> path) {
  Type type = program.type.result();
  std::span<const ValueId> ids = program.results;
  for (const char* name : path) {
    if (type.is_federated()) type = Type(type.member());
    if (!type.is_struct()) return {};
    const auto field = std::ranges::find(type.fields(), std::string(name), &Field::name);
    if (field == type.fields().end()) return {};
    for (const Field& before : std::span(type.fields().begin(), field))
      ids = ids.subspan(before.type.leaf_count());
    type = Type(field->type);
    ids = ids.first(type.leaf_count());
  }
  return {ids.begin(), ids.end()};
}

bool has_any(const Needed& needed, const compiler::ValueIds& ids) {
  return std::ranges::any_of(ids, [&](ValueId id) { return needed.contains(id); });
}

/// Adds the values from which the stage's server makes those that are needed.
void add_sources(const compiler::Stage& stage, Needed& needed) {
  const compiler::Routine& server = stage.server;
  Needed inside;
  for (size_t index = 0; index < server.results.size(); ++index) {
    if (needed.contains(stage.server_outputs[index])) inside.insert(server.results[index]);
  }
  for (auto step = server.code.rbegin(); step != server.code.rend(); ++step) {
    if (has_any(inside, step->outputs)) inside.insert(step->inputs.begin(), step->inputs.end());
  }
  for (size_t index = 0; index < server.captured.size(); ++index) {
    if (inside.contains(static_cast<ValueId>(index))) needed.insert(server.captured[index]);
  }
}

std::vector<const Aggregation*> reaching(const StagedProgram& program,
                                         const compiler::ValueIds& ends) {
  std::vector<const Aggregation*> found;
  Needed needed(ends.begin(), ends.end());
  for (auto stage = program.stages.rbegin(); stage != program.stages.rend(); ++stage) {
    for (const Aggregation& aggregation : stage->aggregations) {
      if (has_any(needed, aggregation.outputs)) found.push_back(&aggregation);
    }
    add_sources(*stage, needed);
  }
  return found;
}

/// Weights and counts are scalars, and even the smallest update comes before them.
std::pair<int64_t, size_t> extent(const StagedProgram& program, const Aggregation& aggregation) {
  int64_t elements = 0;
  for (const ValueId id : aggregation.inputs) {
    const Type& type = program.values[id].type;
    if (type.is_tensor() && type.shape().is_static() && !type.shape().is_scalar())
      elements += type.shape().elements();
  }
  return {elements, aggregation.inputs.size()};
}

bool is_zero(const Tensor& tensor) {
  return dispatch(kRealTypes, tensor.dtype(), [&]<typename T>() {
    return std::ranges::all_of(tensor.values<T>(), [](T x) { return convert<double>(x) == 0; });
  });
}

}  // namespace

Purpose purpose_of(const StagedProgram& program) {
  const compiler::ValueIds state = result_leaves(program, {"state"});
  Purpose purpose{.only_measures = state.empty()};
  std::vector<const Aggregation*> candidates = reaching(program, state);
  const auto first = std::ranges::find_if(program.stages, &compiler::Stage::has_clients);
  if (purpose.only_measures && first != program.stages.end()) {
    for (const Aggregation& aggregation : first->aggregations) candidates.push_back(&aggregation);
  }
  if (!candidates.empty()) {
    purpose.main = std::ranges::max(candidates, {}, [&](const Aggregation* aggregation) {
      return extent(program, *aggregation);
    });
  }
  const compiler::ValueIds flag = result_leaves(program, {"clients", "rejected"});
  if (flag.size() == 1 && program.values[flag[0]].type == Type(DType::kBool))
    purpose.rejected = flag[0];
  return purpose;
}

bool is_constant(const Tensor& tensor) {
  const std::string_view bytes(static_cast<const char*>(tensor.raw()), tensor.bytes());
  return bytes.empty() || bytes.starts_with(bytes.substr(size_of(tensor.dtype())));
}

bool adds_nothing(const Purpose& purpose, const Manifest& manifest,
                  std::span<const Tensor> parcels) {
  std::vector<Tensor> sent;
  for (size_t index = 0; index < parcels.size(); ++index) {
    if (manifest.parcels[index].aggregation == purpose.main && parcels[index].size() > 0)
      sent.push_back(parcels[index]);
  }
  if (sent.empty()) return false;
  if (purpose.only_measures) return std::ranges::all_of(sent, is_zero);

  const auto is_scalar = [](const Tensor& tensor) { return tensor.shape().is_scalar(); };
  if (!std::ranges::all_of(sent, is_scalar)) std::erase_if(sent, is_scalar);
  const auto has_one_level = [&](const Tensor& tensor) {
    return is_integer(tensor.dtype()) && tensor.dtype() == sent[0].dtype() && is_constant(tensor) &&
           std::memcmp(tensor.raw(), sent[0].raw(), size_of(tensor.dtype())) == 0;
  };
  return std::ranges::all_of(sent, is_zero) ||
         ((sent.size() > 1 || sent[0].size() > 1) && std::ranges::all_of(sent, has_one_level));
}

}  // namespace hansa::sites
