// Internal. Assets: tensors that never change, and are named by a hash of their content.
//
// An asset is an ordinary `Tensor`, whose owner knows the hash. A process holds each one once, for
// as long as any tensor shares it. Any thread may call these functions.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "hansa/tensor/tensor.h"

namespace hansa {

/// A smaller tensor costs less to repeat than to name.
inline constexpr int64_t kLeastAssetBytes = 1024;

/// These two are by hash.
using Assets = std::map<std::string, Tensor>;
using AssetSpecs = std::map<std::string, TensorSpec>;

/// The asset with these elements, which nothing may write to afterwards. A tensor that is too
/// small, or that safetensors cannot hold, is given back as it is. It computes no hash.
Tensor make_asset(Tensor tensor);

/// False for a view of an asset that has another shape.
bool is_asset(const Tensor& tensor);
/// It is computed when it is first asked for.
std::string hash_of_asset(const Tensor& asset);

/// The one that this process holds, if it holds it.
std::optional<Tensor> find_asset(const std::string& hash, const TensorSpec& spec);
/// The asset of that hash: the one that the process holds, or else `elements`. Nothing if it came
/// to those, and they have another hash.
std::optional<Tensor> adopt_asset(const std::string& hash, Tensor elements);
/// For one whose file has changed. If it is mapped, it is not found again.
void distrust_asset(const std::string& hash);

using ByteSink = std::function<void(std::string_view bytes)>;
/// BLAKE2b-256, in 64 hexadecimal digits, of "hansa asset 1", a newline, the spec as in
/// "float32[2,3]", a newline, and the elements, which `give` passes on in any pieces.
std::string hash_elements(const TensorSpec& spec, const std::function<void(const ByteSink&)>& give);

/// Throws a `ValueError` unless an asset could have them, and `specs` has no other for the hash.
void add_asset_spec(AssetSpecs& specs, const std::string& hash, const TensorSpec& spec);
AssetSpecs specs_of(const Assets& assets);
int64_t asset_bytes(const TensorSpec& spec);
int64_t asset_bytes(const AssetSpecs& specs);
std::string_view bytes_in(const Tensor& asset);

}  // namespace hansa
