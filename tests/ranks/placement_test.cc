#include "hansa/ranks/placement.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "hansa/base/random.h"

namespace hansa::internal {
namespace {

TEST(Placement, EqualClientsGoToRanksInRuns) {
  EXPECT_THAT(place_clients(6, {}, 3, false), testing::ElementsAre(0, 0, 1, 1, 2, 2));
  EXPECT_THAT(place_clients(6, {}, 3, true), testing::ElementsAre(0, 1, 2, 0, 1, 2));
  EXPECT_THAT(place_clients(2, {}, 5, false), testing::ElementsAre(0, 1));
}

TEST(Placement, ALongClientGetsARankToItself) {
  const std::vector<double> costs = {1, 1, 1, 6, 1, 1, 1};
  EXPECT_THAT(place_clients(7, costs, 2, false), testing::ElementsAre(0, 0, 0, 1, 0, 0, 0));
}

TEST(Placement, SkewedCohortsAreBalanced) {
  Random random(1);
  for (const int ranks : {2, 7, 100, 1000}) {
    std::vector<double> costs(10'000);
    for (double& cost : costs) cost = std::pow(1.05, static_cast<double>(random.below(100)));
    const double fair = std::accumulate(costs.begin(), costs.end(), 0.0) / ranks;
    const std::vector<int> owners = place_clients(costs.size(), costs, ranks, false);
    std::vector<double> loads(ranks);
    for (size_t position = 0; position < costs.size(); ++position)
      loads.at(owners[position]) += costs[position];
    EXPECT_EQ(owners[0], 0);
    EXPECT_LT(std::ranges::max(loads), 1.2 * fair) << ranks;
  }
}

TEST(Placement, ARankSendsFewSubtreesHoweverManyClientsItHas) {
  const std::vector<int> owners = place_clients(100'000, {}, 10, false);
  for (int rank = 1; rank < 10; ++rank) {
    const auto sent = std::ranges::count(handovers_of(owners, rank), rank, &Handover::from);
    EXPECT_THAT(sent, testing::AllOf(testing::Ge(1), testing::Le(std::log2(100'000))));
  }
}

}  // namespace
}  // namespace hansa::internal
