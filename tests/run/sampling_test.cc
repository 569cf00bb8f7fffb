#include "hansa/run/sampling.h"

#include <gmock/gmock.h>

#include <map>

#include "hansa/base/error.h"

namespace hansa::program {
namespace {

using testing::ElementsAre;

TEST(SamplingTest, EverySetIsAsLikely) {
  std::map<std::vector<size_t>, int> counts;
  for (int round = 1; round <= 10000; ++round) ++counts[sample_cohort(5, 2, 1, round)];
  EXPECT_EQ(counts.size(), 10U);
  for (const auto& [cohort, count] : counts) {
    ASSERT_THAT(cohort, ElementsAre(testing::Lt(cohort.back()), testing::Lt(5U)));
    EXPECT_NEAR(count, 1000, 150);  // Five standard deviations.
  }
}

TEST(SamplingTest, DependsOnSeedAndRoundEvenInAVastPopulation) {
  const auto sample = [](uint64_t seed, int64_t round) {
    return sample_cohort(size_t{1} << 60, 3, seed, round);
  };
  EXPECT_EQ(sample(1, 2), sample(1, 2));
  EXPECT_NE(sample(1, 2), sample(1, 3));
  EXPECT_NE(sample(1, 2), sample(2, 2));
  EXPECT_NE(sample(1, 2), sample(2, 1));
}

TEST(SamplingTest, TakesAtMostEveryone) {
  EXPECT_THAT(sample_cohort(4, 4, 1, 1), ElementsAre(0, 1, 2, 3));
  EXPECT_THROW(sample_cohort(4, 5, 1, 1), ValueError);
}

}  // namespace
}  // namespace hansa::program
