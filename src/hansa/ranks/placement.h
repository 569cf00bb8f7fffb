// Internal. Which rank runs which client, and which partial sums then change hands.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace hansa::internal {

/// Each position's rank; the first is rank 0's. `costs` is empty, or has one for each client.
///
/// Ranks get runs of neighbours, since those leave few partial sums to send, unless dealing out
/// subtrees by their cost is clearly faster. With `in_order`, each next client goes to the rank
/// with the least work so far, so that all ranks stay near the same place in the cohort.
std::vector<int> place_clients(size_t count, std::span<const double> costs, int ranks,
                               bool in_order);

/// A node of the reduction tree goes from the rank that has its first client to the rank that has
/// its left sibling's.
struct Handover {
  size_t first;
  size_t size;
  int from;
  int to;
};

/// Those that `rank` takes part in, lowest first. Done in this order, none waits for ever.
std::vector<Handover> handovers_of(std::span<const int> owners, int rank);

}  // namespace hansa::internal
