// Internal. Datasets that shuffle or crop with no seed of their own. A call gives each a key as it
// takes it, so that the draws differ by call and by client, and follow the runtime's seed.
#pragma once

#include <cstdint>
#include <span>

#include "hansa/tensor/dataset.h"

namespace hansa::internal {

/// A second base class of such a dataset.
class RandomDataset {
 public:
  virtual ~RandomDataset() = default;

  /// The same recipe, whose draws depend on `key` and on no earlier one.
  virtual DatasetPtr with_key(uint64_t key) const = 0;
};

/// Any other dataset comes back as it is.
DatasetPtr keyed(const DatasetPtr& dataset, uint64_t key);

/// Gives each `RandomDataset` among `leaves` a key of its own. `party_key` is that of a client in a
/// call, or of the server, and `input` tells that party's arguments apart.
void key_datasets(std::span<Tensor> leaves, uint64_t party_key, uint64_t input = 0);

}  // namespace hansa::internal
