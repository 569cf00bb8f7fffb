// Internal. The noise of DP-FTRL: a binary tree over the rounds, with noise of its own at each
// node.
#pragma once

#include <cstdint>
#include <optional>

#include "hansa/local/symbols.h"

namespace hansa::privacy::internal {

/// `<rounds=int64,noise>`. For each tensor of `sum`, `noise` has a matrix with a row for each set
/// bit of `rounds`, the lowest first: the noise of the nodes that cover the rounds so far.
Symbols empty_tree(const GraphBuilder& graph, const Type& sum);

struct TreeStep {
  /// The round's sum, plus the change in the noise of the running total.
  Symbols noisy_sum;
  Symbols tree;
};

TreeStep grow_tree(const Symbols& tree, const Symbols& sum, const Symbol& stddev, bool efficient,
                   std::optional<uint64_t> seed);

}  // namespace hansa::privacy::internal
