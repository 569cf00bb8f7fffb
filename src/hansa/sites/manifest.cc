#include "hansa/sites/manifest.h"

#include <set>

#include "hansa/sites/digest.h"

namespace hansa::sites {
namespace {

using compiler::Aggregation;
using compiler::StagedProgram;
using compiler::ValueId;
using compiler::ValueIds;
using enum Intrinsic;

TensorSpec plain_spec(const StagedProgram& program, ValueId id) {
  const Type& type = program.values[id].type;
  if (type.is_tensor() && is_plain(type.dtype())) return type.spec();
  throw ValueError("the program sends a {}, but sites exchange only numbers and booleans", type);
}

/// The leaves of the result, but for those of the client state, which go to `state`.
std::set<ValueId> split_results(const StagedProgram& program, ValueIds& state) {
  const Type& result = program.type.result();
  std::set<ValueId> others;
  std::span<const ValueId> ids = program.results;
  for (const Field& field :
       result.is_struct() ? result.fields() : std::vector<Field>{{"", result}}) {
    const std::span<const ValueId> own = ids.first(field.type.leaf_count());
    ids = ids.subspan(own.size());
    if (field.name == kClientState && is_per_client(field.type)) {
      state.assign(own.begin(), own.end());
    } else {
      others.insert(own.begin(), own.end());
    }
  }
  return others;
}

bool is_secure_sum(Intrinsic intrinsic) {
  return intrinsic == kSecureSum || intrinsic == kSecureSumBitwidth ||
         intrinsic == kSecureModularSum;
}

void check_covered(const Parcel& parcel, Protection protection) {
  const Intrinsic intrinsic = parcel.aggregation->intrinsic;
  if (is_secure_sum(intrinsic) && !protection.masked)
    throw ValueError("the program has a {}, but the task would send it unmasked", intrinsic);
  if (!protection.any()) return;
  const char* cover = protection.masked ? "masks" : "noise";
  if (!is_sum(intrinsic)) {
    throw ValueError("the program has a {}, but {} can cover only sums and means", intrinsic,
                     cover);
  }
  const DType dtype = parcel.spec.dtype;
  // A shape that depends on the data would tell of it.
  if (!parcel.spec.shape.is_static() || !is_real(dtype))
    throw ValueError("the program sends a {}, which {} cannot cover", parcel.spec, cover);
  if (protection.noised && dtype != DType::kFloat32 && dtype != DType::kFloat64)
    throw ValueError("the program sends a {}, which noise cannot cover", parcel.spec);
}

ValueId modulus_of(const Aggregation& sum, size_t leaf, const ValueIds& broadcast) {
  const compiler::Routine& combine = *sum.combine;
  const auto add = std::ranges::find(combine.code, ValueIds{combine.results[leaf]},
                                     &compiler::Operation::outputs);
  HANSA_CHECK(add != combine.code.end() && add->kind == compiler::Operation::Kind::kModularAdd);
  const ValueId modulus = combine.captured.at(add->inputs[2] - 2 * sum.inputs.size());
  if (std::ranges::count(broadcast, modulus) == 0)
    throw ValueError("the input of a {} is made in an earlier stage than the sum", sum.intrinsic);
  return modulus;
}

}  // namespace

bool is_sum(Intrinsic intrinsic) {
  return is_secure_sum(intrinsic) || intrinsic == kSum || intrinsic == kMean ||
         intrinsic == kWeightedMean;
}

std::vector<Parcel> list_parcels(const StagedProgram& program, size_t stage_index) {
  const compiler::Stage& stage = program.stages[stage_index];
  std::vector<Parcel> parcels;
  size_t result = 0;
  for (const Aggregation& aggregation : stage.aggregations) {
    for (size_t leaf = 0; leaf < aggregation.inputs.size(); ++leaf) {
      parcels.push_back({result++, plain_spec(program, aggregation.inputs[leaf]), &aggregation});
      parcels.back().leaf = leaf;
      if (aggregation.kind == Aggregation::Kind::kTree)
        parcels.back().destination = aggregation.outputs[leaf];
    }
  }
  ValueIds state;
  const std::set<ValueId> reported = split_results(program, state);
  for (const ValueId id : stage.kept) {
    if (reported.contains(id)) parcels.push_back({result, plain_spec(program, id), nullptr, id});
    ++result;
  }
  return parcels;
}

Manifest make_manifest(const StagedProgram& program, size_t stage_index, Protection protection) {
  if (stage_index >= program.stages.size() || !program.stages[stage_index].has_clients())
    throw ValueError("the program has no stage {} for clients", stage_index + 1);
  const compiler::Stage& stage = program.stages[stage_index];
  Manifest manifest;
  Digest layout("hansa sites 1: layout");
  for (const ValueId id : stage.client.captured) {
    if (program.values[id].per_client) continue;
    manifest.broadcast.push_back(id);
    layout.add(fmt::format("takes {} {}", id, plain_spec(program, id)));
  }

  for (Parcel& parcel : list_parcels(program, stage_index)) {
    if (const Aggregation* aggregation = parcel.aggregation) {
      check_covered(parcel, protection);
      if (aggregation->intrinsic == kSecureModularSum)
        parcel.modulus = modulus_of(*aggregation, parcel.leaf, manifest.broadcast);
      layout.add(fmt::format("{} {} {}", aggregation->intrinsic, aggregation->inputs[parcel.leaf],
                             parcel.spec));
    } else {
      layout.add(fmt::format("reports {} {}", parcel.destination, parcel.spec));
    }
    if (parcel.aggregation == nullptr && protection.any()) {
      manifest.withheld.push_back(parcel.destination);
    } else {
      manifest.parcels.push_back(std::move(parcel));
    }
  }
  manifest.layout = layout.hex();
  return manifest;
}

ValueIds client_state_ids(const StagedProgram& program) {
  ValueIds state;
  split_results(program, state);
  return state;
}

}  // namespace hansa::sites
