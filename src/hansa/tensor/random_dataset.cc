#include "hansa/tensor/random_dataset.h"

#include "hansa/base/random.h"

namespace hansa::internal {

DatasetPtr keyed(const DatasetPtr& dataset, uint64_t key) {
  const auto* random = dynamic_cast<const RandomDataset*>(dataset.get());
  return random == nullptr ? dataset : random->with_key(key);
}

void key_datasets(std::span<Tensor> leaves, uint64_t party_key, uint64_t input) {
  for (size_t index = 0; index < leaves.size(); ++index) {
    Tensor& leaf = leaves[index];
    if (leaf.dtype() != DType::kVariant || leaf.size() != 1) continue;
    if (const auto* random = dynamic_cast<const RandomDataset*>(leaf.item<Handle>().get())) {
      const uint64_t input_key = derive_key(derive_key(party_key, "datasets"), input);
      leaf = to_tensor(random->with_key(derive_key(input_key, index)));
    }
  }
}

}  // namespace hansa::internal
