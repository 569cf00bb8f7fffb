// Internal. What all `Weights` of one model share.
#pragma once

#include <vector>

#include "hansa/learning/model.h"

namespace hansa::algorithm::internal {

struct Catalog {
  std::string name(size_t index) const {
    return index < model.weight_names.size() ? model.weight_names[index] : std::to_string(index);
  }
  const learning::Layout& layout(size_t index) const {
    static const learning::Layout plain;
    return model.layouts.empty() ? plain : model.layouts.at(index);
  }

  learning::Model model;
  /// Of its trainable tensors.
  std::vector<Type> types;
};

/// A struct of all the weights that are not trainable.
struct Statistics {
  Symbols values;
};

}  // namespace hansa::algorithm::internal
