#include "hansa/program/model_assets.h"

#include <algorithm>

#include "hansa/formats/asset_references.h"
#include "hansa/formats/computation_format.h"
#include "hansa/local/graph_program.h"
#include "hansa/program/model_bytes.h"

namespace hansa::program {

std::string ModelAssets::write(const Computation& part) {
  return serialize_computation(without_assets(part.expr(), assets_));
}

void ModelAssets::add_list(std::string& bytes, int64_t most_inner_bytes, Assets& apart) const {
  const bool is_inner = asset_bytes(specs_of(assets_)) <= most_inner_bytes;
  model_bytes::add_number<uint64_t>(bytes, assets_.size());
  for (const auto& [hash, asset] : assets_) {
    model_bytes::add_text(bytes, hash);
    model_bytes::add_number(bytes, static_cast<int32_t>(asset.dtype()));
    model_bytes::add_list(bytes, asset.shape().to_vector());
    model_bytes::add_text(bytes, is_inner ? bytes_in(asset) : "");
  }
  if (!is_inner) apart.insert(assets_.begin(), assets_.end());
}

AssetSpecs ModelAssets::take_list(std::string_view& left) {
  AssetSpecs apart;
  for (auto count = model_bytes::take_number<uint64_t>(left); count > 0; --count) {
    const std::string hash(model_bytes::take_text(left));
    const auto dtype = static_cast<DType>(model_bytes::take_number<int32_t>(left));
    const TensorSpec spec{dtype, Shape(model_bytes::take_list(left))};
    add_asset_spec(apart, hash, spec);
    const std::string_view elements = model_bytes::take_text(left);
    if (elements.empty()) continue;
    apart.erase(hash);
    std::optional<Tensor> asset = find_asset(hash, spec);
    if (!asset && std::ssize(elements) == asset_bytes(spec)) {
      Tensor tensor(spec.dtype, spec.shape);
      std::ranges::copy(elements, static_cast<char*>(tensor.mutable_raw()));
      asset = adopt_asset(hash, std::move(tensor));
    }
    if (!asset) throw ValueError("the asset {} has changed", hash);
    assets_.emplace(hash, *std::move(asset));
  }
  return apart;
}

Computation ModelAssets::read(std::string_view bytes) const {
  return Computation(with_assets(deserialize_computation(bytes), assets_));
}

Computation computation_of(const Tensor& tensor) {
  return local_computation(
      [&](const GraphBuilder& graph) -> Symbols { return graph.constant(tensor); });
}

Tensor tensor_of(const Computation& computation) {
  const GraphProgramPtr program = graph_program_of(computation.expr());
  for (const Node& node : program->graph().nodes()) {
    if (node.op == "Const") return get_attr<Tensor>(node.attrs, "value");
  }
  throw ValueError("a constant has no value");
}

}  // namespace hansa::program
