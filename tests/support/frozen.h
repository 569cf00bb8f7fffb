// Assets, and models that read them.
#pragma once

#include "hansa/base/random.h"
#include "hansa/formats/asset.h"
#include "hansa/learning/sequential.h"
#include "hansa/ops/math.h"

namespace hansa::test {

/// Past the size up to which a model stays one file.
inline constexpr int64_t kLargeAsset = (4 << 20) + 1;

/// Floats from 0 to 1.
inline Tensor random_floats(int64_t count, uint64_t seed) {
  Tensor tensor(DType::kFloat32, {count});
  Random random(seed);
  for (float& value : tensor.mutable_values<float>())
    value = static_cast<float>(random.below(1024)) / 1024;
  return tensor;
}

inline Tensor random_asset(int64_t count, uint64_t seed) {
  return make_asset(random_floats(count, seed));
}

/// Multiplies by the mean of a frozen vector.
class FrozenScale : public learning::Layer {
 public:
  explicit FrozenScale(Tensor frozen) : frozen_(std::move(frozen)) {}

  std::string kind() const override { return "frozen"; }
  std::vector<learning::WeightSpec> weights(const Shape& /*input*/) const override { return {}; }
  Symbol apply(const Symbol& batch, std::span<const Symbol> /*weights*/,
               bool /*training*/) const override {
    return batch * reduce_mean(batch.graph().constant(frozen_));
  }

 private:
  Tensor frozen_;
};

/// A linear classifier behind a `FrozenScale` for each of `frozen`.
inline learning::Model model_with(const std::vector<Tensor>& frozen, const Shape& example,
                                  int64_t classes) {
  std::vector<learning::LayerPtr> layers = {learning::flatten()};
  for (const Tensor& each : frozen) layers.push_back(std::make_shared<FrozenScale>(each));
  layers.push_back(learning::dense(classes));
  return learning::sequential_classifier(example, layers);
}

}  // namespace hansa::test
