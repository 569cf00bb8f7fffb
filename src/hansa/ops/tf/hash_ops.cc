// Hashes of strings and tensors. Stored models depend on their exact values.
#include <farmhash.h>
#include <highwayhash/sip_hash.h>

#include <cstring>

#include "hansa/ops/tf/strings.h"

namespace hansa::internal {
namespace {

/// Appleby's MurmurHash64A, with the seed that TensorFlow gives it.
uint64_t murmur(std::string_view text) {
  constexpr uint64_t kSeed = 0xDECAFCAFFE;
  constexpr uint64_t kFactor = 0xc6a4a7935bd1e995;
  const auto fold = [](uint64_t x) { return x ^ (x >> 47); };
  uint64_t hash = kSeed ^ (text.size() * kFactor);
  for (size_t at = 0; at < text.size(); at += sizeof(uint64_t)) {
    const size_t count = std::min(sizeof(uint64_t), text.size() - at);
    uint64_t word = 0;
    std::memcpy(&word, text.data() + at, count);
    hash = (hash ^ (count == sizeof(uint64_t) ? fold(word * kFactor) * kFactor : word)) * kFactor;
  }
  return fold(fold(hash) * kFactor);
}

uint64_t farm(std::string_view bytes) { return util::Fingerprint64(bytes.data(), bytes.size()); }

Kernel bucket_kernel(const OpCall& call, std::function<uint64_t(std::string_view)> hash) {
  const int64_t buckets = call.attr<int64_t>("num_buckets");
  if (buckets < 1) throw ValueError("num_buckets must be at least 1, got {}", buckets);
  return for_each_string([buckets, hash = std::move(hash)](const std::string& text) {
    return static_cast<int64_t>(hash(text) % buckets);
  });
}

Kernel prepare_keyed_buckets(const OpCall& call) {
  const std::vector<int64_t>& key = call.attr<AttrList>("key").ints;
  if (key.size() != 2) throw ValueError("the key must be two integers, got {}", key.size());
  return bucket_kernel(call, [key](std::string_view text) {
    const highwayhash::HH_U64 words[2] = {static_cast<uint64_t>(key[0]),
                                          static_cast<uint64_t>(key[1])};
    return highwayhash::SipHash(words, text.data(), text.size());
  });
}

void infer_fingerprint(const OpCall& call) {
  if (call.shape(0).is_scalar()) throw ValueError("the data must have a batch axis");
  call.shape_of_rank(1, 0);
  call.outputs[0].shape = {call.shape(0)[0], sizeof(uint64_t)};
}

/// Several strings are hashed by way of their own hashes.
uint64_t fingerprint_of(const Tensor& row) {
  if (row.dtype() != DType::kString)
    return farm({static_cast<const char*>(row.raw()), row.bytes()});
  if (row.size() == 1) return farm(row.item<std::string>());
  std::vector<uint64_t> hashes;
  for (const std::string& text : row.values<std::string>()) hashes.push_back(farm(text));
  return fingerprint_of(Tensor::vector(hashes));
}

void fingerprint(const KernelContext& c) {
  const auto& method = c.input(1).item<std::string>();
  if (method != "farmhash64")
    throw ExecutionError("the method must be farmhash64, got {:?}", method);
  for (int64_t row = 0; row < c.input(0).shape()[0]; ++row) {
    const uint64_t hash = fingerprint_of(c.input(0).row(row));
    std::memcpy(c.out<uint8_t>() + row * sizeof(hash), &hash, sizeof(hash));
  }
}

}  // namespace

void register_hash_ops(OpRegistry& ops) {
  ops.add("StringToHashBucket(string_tensor: string) -> (output: int64)",
          string_op([](const OpCall& call) { return bucket_kernel(call, murmur); }));
  ops.add("StringToHashBucketFast(input: string) -> (output: int64)",
          string_op([](const OpCall& call) { return bucket_kernel(call, farm); }));
  ops.add("StringToHashBucketStrong(input: string) -> (output: int64)",
          string_op(prepare_keyed_buckets));
  ops.add("Fingerprint(data: T, method: string) -> (fingerprint: uint8)",
          {.accepts = [](DType dtype) { return is_in(kValueTypes, dtype); },
           .infer = infer_fingerprint,
           .prepare = [](const OpCall&) { return Kernel{fingerprint}; }});
}

}  // namespace hansa::internal
