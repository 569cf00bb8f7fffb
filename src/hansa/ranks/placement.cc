#include "hansa/ranks/placement.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <queue>

namespace hansa::internal {
namespace {

constexpr size_t kSubtreesPerRank = 4;
constexpr double kWorthScattering = 1.05;
/// A client without examples is still some work. This is its cost, beside the mean.
constexpr double kLeastCost = 0.01;

struct Plan {
  std::vector<int> owners;
  /// The load of the busiest rank.
  double longest = 0;
};

std::vector<double> loads_of(size_t count, std::span<const double> costs) {
  std::vector<double> loads(count);
  for (size_t position = 0; position < costs.size(); ++position)
    loads[position] = std::isfinite(costs[position]) ? std::max(costs[position], 0.0) : 0;
  const double mean = std::accumulate(loads.begin(), loads.end(), 0.0) / static_cast<double>(count);
  for (double& load : loads) load = mean > 0 ? load / mean + kLeastCost : 1;
  return loads;
}

/// Fills one rank after another up to `limit`, and so may take more ranks than there are.
Plan fill_up_to(const std::vector<double>& loads, double limit) {
  Plan plan;
  plan.owners.reserve(loads.size());
  int rank = 0;
  double held = 0;
  for (const double load : loads) {
    if (held > 0 && held + load > limit) {
      ++rank;
      held = 0;
    }
    held += load;
    plan.owners.push_back(rank);
    plan.longest = std::max(plan.longest, held);
  }
  return plan;
}

Plan cut_into_runs(const std::vector<double>& loads, int ranks) {
  constexpr int kHalvings = 16;
  double low = std::accumulate(loads.begin(), loads.end(), 0.0) / ranks;
  // With this limit every rank but the last gets more than its share.
  double high = low + std::ranges::max(loads) * kWorthScattering;
  for (int step = 0; step < kHalvings; ++step) {
    const double middle = (low + high) / 2;
    (fill_up_to(loads, middle).owners.back() < ranks ? high : low) = middle;
  }
  return fill_up_to(loads, high);
}

/// Gives each block of `size` clients to the rank that has least so far.
Plan deal_out(const std::vector<double>& loads, int ranks, size_t size, bool largest_first) {
  std::vector<double> blocks((loads.size() + size - 1) / size);
  for (size_t position = 0; position < loads.size(); ++position)
    blocks[position / size] += loads[position];
  std::vector<size_t> turns(blocks.size());
  std::iota(turns.begin(), turns.end(), size_t{0});
  if (largest_first)
    std::ranges::stable_sort(turns, std::greater(), [&](size_t block) { return blocks[block]; });

  using Load = std::pair<double, int>;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> lightest;
  for (int rank = 0; rank < ranks; ++rank) lightest.emplace(0, rank);
  Plan plan{std::vector<int>(loads.size())};
  for (const size_t block : turns) {
    const auto [held, rank] = lightest.top();
    lightest.pop();
    lightest.emplace(held + blocks[block], rank);
    plan.longest = std::max(plan.longest, held + blocks[block]);
    std::ranges::fill(
        std::span(plan.owners).subspan(block * size, std::min(size, loads.size() - block * size)),
        rank);
  }
  // The root of the tree belongs to the first client's rank, and is needed on rank 0.
  const int first = plan.owners[0];
  for (int& owner : plan.owners) owner = owner == first ? 0 : owner == 0 ? first : owner;
  return plan;
}

}  // namespace

std::vector<int> place_clients(size_t count, std::span<const double> costs, int ranks,
                               bool in_order) {
  if (count == 0) return {};
  const std::vector<double> loads = loads_of(count, costs);
  if (in_order) return deal_out(loads, ranks, 1, false).owners;
  const size_t size = std::bit_floor(std::max<size_t>(count / (kSubtreesPerRank * ranks), 1));
  Plan runs = cut_into_runs(loads, ranks);
  Plan dealt = deal_out(loads, ranks, size, true);
  return std::move(runs.longest > dealt.longest * kWorthScattering ? dealt : runs).owners;
}

std::vector<Handover> handovers_of(std::span<const int> owners, int rank) {
  std::vector<Handover> handovers;
  for (size_t size = 1; size < owners.size(); size *= 2) {
    for (size_t first = size; first < owners.size(); first += 2 * size) {
      const Handover handover{first, size, owners[first], owners[first - size]};
      if (handover.from != handover.to && (handover.from == rank || handover.to == rank))
        handovers.push_back(handover);
    }
  }
  return handovers;
}

}  // namespace hansa::internal
