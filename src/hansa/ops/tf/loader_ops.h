// Internal. Lets a graph ask the program around it for a dataset.
#pragma once

#include <functional>
#include <string>

#include "hansa/tensor/dataset.h"

namespace hansa::internal {

/// The first input of `HansaLoadDataset`, in a constant. It lives as long as the graph does, and
/// keeps that graph from being serialized.
struct DatasetLoader : Opaque {
  /// Called from any thread. The components are in a graph's order.
  std::function<DatasetPtr(const std::string& key)> load;
};

}  // namespace hansa::internal
