// Internal. What of a recording some values need.
#pragma once

#include <set>
#include <vector>

#include "hansa/learning/algorithm/recording.h"

namespace hansa::algorithm::internal {

class Liveness {
 public:
  Liveness(const Recording& recording, const Symbols& roots);

  bool has(size_t node) const { return nodes_[node]; }
  bool has_any(const Symbols& value) const;
  /// The places in a fold's state.
  const std::set<size_t>& places_in(size_t fold) const { return places_[fold]; }

 private:
  std::vector<bool> nodes_;
  std::vector<std::set<size_t>> places_;
};

/// Whether a piece has a copy of it, and need not be given it.
bool is_known(const Symbol& symbol);

}  // namespace hansa::algorithm::internal
