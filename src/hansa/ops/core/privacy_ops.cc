// Noise for differential privacy. TensorFlow has no such op; `privacy/noise.h` has its contract.
#include <cmath>
#include <numbers>

#include "hansa/backends/cpu/kernels/gaussian.h"
#include "hansa/base/secret_stream.h"
#include "hansa/graph/op.h"

namespace hansa::internal {
namespace {

void add_noise(SecretStream& stream, const float* x, float stddev, float* out, size_t count) {
  constexpr size_t kMostPairs = 1024;
  constexpr size_t kGroup = 2 * kernels::kNormalPairs;
  std::array<uint32_t, 3 * kMostPairs> bits;
  std::array<float, 2 * kMostPairs> normals;
  for (size_t first = 0; first < count; first += normals.size()) {
    const size_t length = std::min(normals.size(), count - first);
    const size_t pairs = (length + kGroup - 1) / kGroup * kernels::kNormalPairs;
    stream.fill(std::span(bits).first(3 * pairs));
    kernels::normals_from_bits(bits.data(), pairs, normals.data());
    for (size_t i = 0; i < length; ++i) out[first + i] = x[first + i] + stddev * normals[i];
  }
}

/// Noise of single precision would leave the low bits of a double as they were.
void add_noise(SecretStream& stream, const double* x, double stddev, double* out, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const double radius = std::sqrt(-2 * std::log(stream.uniform()));
    out[i] = x[i] + stddev * radius * std::cos(2 * std::numbers::pi * stream.uniform());
  }
}

SecretStream stream_for(const KernelContext& c, std::optional<uint64_t> seed) {
  if (!seed) return SecretStream();
  const std::span<const int64_t> label = c.input(2).values<int64_t>();
  std::vector<uint64_t> words = {*seed, label.size()};
  words.insert(words.end(), label.begin(), label.end());
  if (label.empty()) words.insert(words.end(), {c.invocation->random_key, c.node_key});
  return SecretStream(words);
}

Kernel prepare_noise(const OpCall& call) {
  std::optional<uint64_t> seed;
  if (call.attr<bool>("replay")) seed = call.attr<int64_t>("seed");
  const auto run = [seed](const KernelContext& c) {
    SecretStream stream = stream_for(c, seed);
    const size_t count = c.output().size();
    if (c.output().dtype() == DType::kFloat32) {
      add_noise(stream, c.in<float>(0), *c.in<float>(1), c.out<float>(), count);
    } else {
      add_noise(stream, c.in<double>(0), *c.in<double>(1), c.out<double>(), count);
    }
  };
  return {.run = run, .reuse = {{0, 0}}};
}

}  // namespace

void register_privacy_ops(OpRegistry& ops) {
  ops.add(
      "HansaAddNoise(x: T, stddev: T, label: int64) -> (y: T)",
      {.defaults = {{"replay", false}, {"seed", 0}},
       .stateful = true,
       .accepts = [](DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat64; },
       .infer =
           [](const OpCall& call) {
             call.shape_of_rank(1, 0);
             call.shape_of_rank(2, 1);
             call.outputs[0].shape = call.shape(0);
           },
       .prepare = prepare_noise});
}

}  // namespace hansa::internal
