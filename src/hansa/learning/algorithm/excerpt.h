// Internal. Some nodes of a recording, as a local computation.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hansa/language/computation.h"
#include "hansa/learning/algorithm/recording.h"

namespace hansa::algorithm::internal {

struct Excerpt {
  /// In rising order. Whatever else they read must be a parameter or `is_known`.
  std::vector<size_t> nodes;
  std::vector<std::string> initializers;
  std::optional<Type> parameter;
  /// What each tensor of the parameter stands for.
  std::vector<Key> keys;
  Symbols result;
};

/// `whole` is the recording's graph. The nodes keep their names, by which random draws are keyed.
Computation excerpt(const Recording& recording, const Graph& whole, const Excerpt& part);

}  // namespace hansa::algorithm::internal
