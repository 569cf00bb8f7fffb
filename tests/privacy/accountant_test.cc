#include "hansa/privacy/accountant.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "hansa/base/error.h"
#include "hansa/privacy/sampling.h"
#include "tests/privacy/moments.h"

namespace hansa::privacy {
namespace {

using enum Accounting;

TEST(Accountant, AgreesWithGooglesLibrary) {
  struct Case {
    Mechanism mechanism;
    int64_t rounds;
    double delta;
    double rdp;
    double pld;
  };
  // From dp-accounting 0.6.0. `make compare-accounting` checks a whole grid.
  for (const Case& c : {Case{{1.2, 3383, 120}, 100, 1e-5, 1.98611, 1.70747},
                        Case{{0.8, 100'000, 100}, 10'000, 1e-6, 1.70363, 0.94732},
                        Case{{1, 100, 10}, 20, 1e-5, 4.22429, 3.59074},
                        Case{{4, 100, 50}, 1, 1e-8, 0.88366, 0.81673},
                        Case{{5, 10, 10}, 30, 1e-5, 5.2524, 4.86608}}) {
    EXPECT_NEAR(Accountant(c.mechanism, c.delta, kRdp).epsilon(c.rounds) / c.rdp, 1, 1e-4);
    EXPECT_NEAR(Accountant(c.mechanism, c.delta, kPld).epsilon(c.rounds) / c.pld, 1, 1e-3);
  }
  EXPECT_NEAR(Accountant({4, 1000, 1, Protocol::kTree}, 1e-6).epsilon(1000), 4.010376, 1e-5);
  EXPECT_NEAR(gaussian_stddev(1, 1e-5), 3.7306316348, 1e-8);
}

TEST(Accountant, GrowsEveryRoundAndDoesNotDependOnEarlierCalls) {
  for (const Accounting accounting : {kRdp, kPld}) {
    Accountant accountant({1, 100, 10}, 1e-5, accounting);
    double last = accountant.epsilon(0);
    EXPECT_EQ(last, 0);
    for (int64_t round = 1; round <= 300; ++round) {
      const double now = accountant.epsilon(round);
      EXPECT_GT(now, last);
      last = now;
    }
    EXPECT_EQ(Accountant({1, 100, 10}, 1e-5, accounting).epsilon(300), last);
    EXPECT_EQ(accountant.epsilon(280, 20), last);
  }
}

TEST(Accountant, GivesABoundAtExtremeSettings) {
  for (const double multiplier : {1e-4, 0.1, 1e6}) {
    for (const int64_t cohort : {1, 99'999'999}) {
      for (const double delta : {1e-30, 1e-5, 0.9}) {
        const Mechanism mechanism{multiplier, 100'000'000, cohort};
        const double pld = Accountant(mechanism, delta, kPld).epsilon(1'000'000);
        EXPECT_TRUE(std::isfinite(pld) && pld >= 0) << multiplier << " " << cohort << " " << delta;
        if (multiplier < 1 && delta < 0.01) {
          EXPECT_GT(pld, 1) << multiplier << " " << cohort << " " << delta;
        }
      }
    }
  }
  EXPECT_TRUE(std::isinf(Accountant({0, 100, 10}, 1e-5, kPld).epsilon(1)));
}

/// The epsilon of one release with that sensitivity, at a multiplier of 10.
double epsilon_of(int64_t squared_sensitivity) {
  return Accountant({10}, 1e-5).epsilon(squared_sensitivity);
}

TEST(Accountant, CountsTheTurnsThatTheCyclicSamplerGives) {
  for (const auto& [population, cohort] : {std::pair{12, 3}, {13, 5}, {7, 7}, {50, 1}}) {
    const CyclicSampler sample(population, cohort, 1);
    // For each client, its turns in each node: a level, and a position on it.
    std::vector<std::map<std::pair<int, int>, int64_t>> turns(population);
    for (int rounds = 1; rounds <= 40; ++rounds) {
      for (const size_t client : sample(rounds)) {
        for (int level = 0; level < 6; ++level) ++turns[client][{level, (rounds - 1) >> level}];
      }
      int64_t most_in_leaves = 0;
      int64_t most_in_tree = 0;
      for (const auto& nodes : turns) {
        int64_t leaves = 0;
        int64_t tree = 0;
        for (const auto& [node, count] : nodes) {
          if (node.first == 0) leaves += count;
          if ((node.second + 1) << node.first <= rounds) tree += count * count;
        }
        most_in_leaves = std::max(most_in_leaves, leaves);
        most_in_tree = std::max(most_in_tree, tree);
      }
      EXPECT_EQ(Accountant({10, population, cohort, Protocol::kCyclic}, 1e-5).epsilon(rounds),
                epsilon_of(most_in_leaves));
      EXPECT_EQ(Accountant({10, population, cohort, Protocol::kTree}, 1e-5).epsilon(rounds),
                epsilon_of(most_in_tree));
    }
  }
}

TEST(Accountant, ALostRoundOfATreeCountsOnEveryLevel) {
  EXPECT_EQ(Accountant({10, 100, 1, Protocol::kTree}, 1e-5).epsilon(8, 2), epsilon_of(4 + 2 * 4));
}

TEST(Accountant, FindsTheLeastMultiplierForATarget) {
  for (const Accounting accounting : {kRdp, kPld}) {
    Mechanism mechanism{.population = 3383, .clients_per_round = 120};
    mechanism.noise_multiplier = noise_multiplier_for(mechanism, 2, 1e-5, 100, accounting);
    EXPECT_LE(Accountant(mechanism, 1e-5, accounting).epsilon(100), 2);
    mechanism.noise_multiplier -= 1e-4;
    EXPECT_GT(Accountant(mechanism, 1e-5, accounting).epsilon(100), 2);
  }
}

TEST(Accountant, RefusesImpossibleSettings) {
  EXPECT_THROW(Accountant({1, 10, 11}, 1e-5), ValueError);
  EXPECT_THROW(Accountant({1, 10, 0}, 1e-5), ValueError);
  EXPECT_THROW(Accountant({NAN, 10, 1}, 1e-5), ValueError);
  EXPECT_THROW(Accountant({}, 0), ValueError);
  EXPECT_THROW(Accountant({}, 1), ValueError);
  EXPECT_THROW(Accountant({}, 1e-5).epsilon(-1), ValueError);
  EXPECT_THROW(noise_multiplier_for({}, 0, 1e-5, 1), ValueError);
  EXPECT_THROW(noise_multiplier_for({}, 1e-9, 1e-12, 1000), ValueError);
}

TEST(PoissonSampling, TakesEachClientIndependently) {
  constexpr int kRounds = 20'000;
  std::vector<double> taken(10);
  test::Moments sizes;
  for (int round = 1; round <= kRounds; ++round) {
    const std::vector<size_t> cohort = sample_poisson(10, 3, round, 1);
    ASSERT_TRUE(std::ranges::adjacent_find(cohort, std::greater_equal()) == cohort.end());
    for (const size_t client : cohort) ++taken.at(client);
    sizes.add(static_cast<double>(cohort.size()));
  }
  for (const double count : taken) EXPECT_NEAR(count / kRounds, 0.3, 0.013);
  EXPECT_NEAR(sizes.stddev(), std::sqrt(10 * 0.3 * 0.7), 0.03);
  EXPECT_EQ(sample_poisson(3, 3, 1), (std::vector<size_t>{0, 1, 2}));
  EXPECT_THROW(sample_poisson(3, 4, 1), ValueError);
}

TEST(PoissonSampling, RepeatsOnlyWithASeed) {
  constexpr size_t kMany = 100'000'000;
  EXPECT_NE(sample_poisson(kMany, 100, 1), sample_poisson(kMany, 100, 1));
  EXPECT_EQ(sample_poisson(kMany, 100, 1, 5), sample_poisson(kMany, 100, 1, 5));
  EXPECT_NE(sample_poisson(kMany, 100, 1, 5), sample_poisson(kMany, 100, 2, 5));
}

}  // namespace
}  // namespace hansa::privacy
