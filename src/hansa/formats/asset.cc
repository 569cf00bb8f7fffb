#include "hansa/formats/asset.h"

#include <sodium.h>

#include <array>
#include <mutex>
#include <vector>

namespace hansa {
namespace {

constexpr size_t kHashBytes = 32;

class Asset : public BufferOwner {
 public:
  explicit Asset(Tensor elements) : elements_(std::move(elements)) {}

  const Tensor& elements() const { return elements_; }

  std::string hash() const {
    const std::lock_guard lock(mutex_);
    if (hash_.empty())
      hash_ = hash_elements(elements_.spec(), [&](const auto& take) { take(bytes_in(elements_)); });
    return hash_;
  }

 private:
  const Tensor elements_;
  mutable std::mutex mutex_;
  mutable std::string hash_;
};

using AssetPtr = std::shared_ptr<const Asset>;

Tensor tensor_over(const AssetPtr& asset) {
  const Tensor& elements = asset->elements();
  return Tensor::over(elements.dtype(), elements.shape(), elements.raw(), asset);
}

/// Assets under keys. It keeps none alive.
class Index {
 public:
  void add(const std::string& key, const AssetPtr& asset) {
    if (entries_.size() >= 2 * alive_ + 64) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
      alive_ = entries_.size();
    }
    entries_.emplace(key, asset);
  }

  std::vector<AssetPtr> at(const std::string& key) const {
    std::vector<AssetPtr> found;
    for (auto [entry, end] = entries_.equal_range(key); entry != end; ++entry) {
      if (AssetPtr asset = entry->second.lock()) found.push_back(std::move(asset));
    }
    return found;
  }

  void remove(const std::string& key) { entries_.erase(key); }

 private:
  std::multimap<std::string, std::weak_ptr<const Asset>> entries_;
  size_t alive_ = 0;
};

struct Held {
  std::mutex mutex;
  Index by_sample;
  Index by_hash;
  /// By spec, those that `by_hash` does not have yet.
  Index unlisted;

  AssetPtr find(const std::string& hash, const TensorSpec& spec) {
    if (by_hash.at(hash).empty()) {
      for (const AssetPtr& asset : unlisted.at(to_string(spec))) by_hash.add(asset->hash(), asset);
      unlisted.remove(to_string(spec));
    }
    for (const AssetPtr& asset : by_hash.at(hash)) {
      if (asset->elements().spec() == spec) return asset;
    }
    return nullptr;
  }
};

Held& held() {
  // It is never freed, since threads may outlive the statics.
  static Held& all = *new Held;
  return all;
}

/// Equal tensors have equal samples, and few others do.
std::string sample_of(const Tensor& tensor) {
  constexpr size_t kPlaces = 16;
  const std::string_view bytes = bytes_in(tensor);
  std::string sample = to_string(tensor.spec());
  for (size_t place = 0; place < kPlaces; ++place)
    sample += bytes.substr(bytes.size() / kPlaces * place, 4);
  return sample;
}

bool may_be_asset(const TensorSpec& spec) {
  return (is_real(spec.dtype) || spec.dtype == DType::kBool) && spec.shape.is_static() &&
         asset_bytes(spec) >= kLeastAssetBytes;
}

}  // namespace

Tensor make_asset(Tensor tensor) {
  if (is_asset(tensor) || !may_be_asset(tensor.spec())) return tensor;
  const std::string sample = sample_of(tensor);
  const std::lock_guard lock(held().mutex);
  for (const AssetPtr& other : held().by_sample.at(sample)) {
    if (identical(other->elements(), tensor)) return tensor_over(other);
  }
  const auto asset = std::make_shared<const Asset>(std::move(tensor));
  held().by_sample.add(sample, asset);
  held().unlisted.add(to_string(asset->elements().spec()), asset);
  return tensor_over(asset);
}

bool is_asset(const Tensor& tensor) {
  const auto* asset = dynamic_cast<const Asset*>(tensor.owner());
  return asset != nullptr && asset->elements().spec() == tensor.spec();
}

std::string hash_of_asset(const Tensor& asset) {
  HANSA_CHECK(is_asset(asset));
  return static_cast<const Asset*>(asset.owner())->hash();
}

std::optional<Tensor> find_asset(const std::string& hash, const TensorSpec& spec) {
  const std::lock_guard lock(held().mutex);
  const AssetPtr asset = held().find(hash, spec);
  return asset ? std::optional(tensor_over(asset)) : std::nullopt;
}

std::optional<Tensor> adopt_asset(const std::string& hash, Tensor elements) {
  const std::lock_guard lock(held().mutex);
  if (const AssetPtr known = held().find(hash, elements.spec())) return tensor_over(known);
  const std::string_view bytes = bytes_in(elements);
  if (elements.dtype() == DType::kBool &&
      bytes.find_first_not_of(std::string_view("\0\1", 2)) != std::string_view::npos) {
    return std::nullopt;
  }
  const auto asset = std::make_shared<const Asset>(std::move(elements));
  if (asset->hash() != hash) return std::nullopt;
  held().by_sample.add(sample_of(asset->elements()), asset);
  held().by_hash.add(hash, asset);
  return tensor_over(asset);
}

void distrust_asset(const std::string& hash) {
  const std::lock_guard lock(held().mutex);
  const std::vector<AssetPtr> assets = held().by_hash.at(hash);
  held().by_hash.remove(hash);
  for (const AssetPtr& asset : assets) {
    if (asset->elements().owner() == nullptr) {
      held().by_hash.add(hash, asset);
    } else {
      held().by_sample.remove(sample_of(asset->elements()));
    }
  }
}

std::string hash_elements(const TensorSpec& spec,
                          const std::function<void(const ByteSink&)>& give) {
  if (sodium_init() < 0) throw ExecutionError("libsodium, which makes hashes, could not start");
  crypto_generichash_state state;
  crypto_generichash_init(&state, nullptr, 0, kHashBytes);
  const ByteSink take = [&](std::string_view bytes) {
    crypto_generichash_update(&state, reinterpret_cast<const unsigned char*>(bytes.data()),
                              bytes.size());
  };
  take(fmt::format("hansa asset 1\n{}\n", spec));
  give(take);
  std::array<unsigned char, kHashBytes> hash;
  crypto_generichash_final(&state, hash.data(), hash.size());
  std::array<char, 2 * kHashBytes + 1> text;
  return sodium_bin2hex(text.data(), text.size(), hash.data(), hash.size());
}

void add_asset_spec(AssetSpecs& specs, const std::string& hash, const TensorSpec& spec) {
  if (hash.size() != 2 * kHashBytes || hash.find_first_not_of("0123456789abcdef") != hash.npos)
    throw ValueError("an asset's name is no hash");
  if (is_plain(spec.dtype) && spec.shape.is_static()) check_tensor_size(spec.dtype, spec.shape);
  if (!may_be_asset(spec) || specs.try_emplace(hash, spec).first->second != spec)
    throw ValueError("the asset {} cannot be a {}", hash, spec);
}

AssetSpecs specs_of(const Assets& assets) {
  AssetSpecs specs;
  for (const auto& [hash, asset] : assets) specs.emplace(hash, asset.spec());
  return specs;
}

int64_t asset_bytes(const TensorSpec& spec) {
  return spec.shape.elements() * static_cast<int64_t>(size_of(spec.dtype));
}

int64_t asset_bytes(const AssetSpecs& specs) {
  int64_t bytes = 0;
  for (const auto& entry : specs) bytes += asset_bytes(entry.second);
  return bytes;
}

std::string_view bytes_in(const Tensor& asset) {
  return {static_cast<const char*>(asset.raw()), asset.bytes()};
}

}  // namespace hansa
