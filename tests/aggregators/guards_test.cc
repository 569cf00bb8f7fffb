// Sums that must not wrap, and the mean for what travels beside an update.
#include "hansa/aggregators/guards.h"

#include "hansa/aggregators/clipping.h"
#include "hansa/aggregators/presets.h"
#include "hansa/aggregators/robust_rules.h"
#include "hansa/aggregators/secure.h"
#include "hansa/aggregators/transforms.h"
#include "tests/support/aggregators.h"

namespace hansa::test {
namespace {

using namespace aggregators;
using aggregators::guarded_mean;
using aggregators::Guards;
using ::testing::HasSubstr;

std::string failure(const Factory& factory, const char* type, const std::vector<Value>& values) {
  return message_of<ExecutionError>([&] { Rounds(factory, type).run(values); });
}

TEST(Sum, NeverWrapsItsIntegers) {
  EXPECT_EQ(Rounds(sum(), "int32").run({INT32_MAX, INT32_MAX, -INT32_MAX}).item<int32_t>(),
            INT32_MAX);
  EXPECT_EQ(Rounds(sum(), "int64").run({INT64_MAX, INT64_MAX, -INT64_MAX}).item<int64_t>(),
            INT64_MAX);
  EXPECT_THAT(failure(sum(), "int32", {INT32_MIN, -1}), HasSubstr("would wrap in int32"));
  EXPECT_THAT(failure(sum(), "int64", {INT64_MAX, int64_t{1}}), HasSubstr("would wrap in int64"));
  EXPECT_THAT(failure(sum(), "uint64", {UINT64_MAX, uint64_t{1}}), HasSubstr("would wrap"));
  EXPECT_THAT(failure(discretized(1e-6, sum()), "float32", {1500.0F, 1500.0F}),
              HasSubstr("would wrap"));
  EXPECT_THAT(failure(hadamard_rotated(), "int8", {int8_t{100}, int8_t{100}}),
              HasSubstr("would wrap in int8"));
}

TEST(SecureMean, StaysAMeanWhenAWeightIsCapped) {
  Rounds rounds(secure_mean(secure_sum(1e7)), "float32");
  EXPECT_NEAR(rounds.run({2.0F, 4.0F}, {3e6, 5e6}).item<float>(), 3, 1e-5);
}

TEST(MeanOfCounted, LeavesOutClientsWithoutWeight) {
  Rounds rounds(mean_of_counted(), "float32");
  EXPECT_EQ(rounds.run({2.0F, 9.0F, 4.0F}, {1, 0, 5}).item<float>(), 3);
  EXPECT_EQ(rounds.state_type(), Rounds(unweighted_mean(), "float32").state_type());
}

TEST(Guards, AreReadFromTheComputation) {
  const auto found = [](const Factory& factory) {
    const Guards guards = aggregators::guards_of(Rounds(concatenated(factory), "float32").process);
    return std::tuple(guards.secure, guards.whole_cohort, guards.limits);
  };
  EXPECT_EQ(found(mean()), std::tuple(false, false, false));
  EXPECT_EQ(found(mean({secure_sum(1.0)})), std::tuple(true, false, false));
  EXPECT_EQ(found(krum(1)), std::tuple(false, true, false));
  EXPECT_EQ(found(zeroing(1.0, mean())), std::tuple(false, false, true));
  EXPECT_EQ(found(secure_aggregator()), std::tuple(true, false, true));
}

TEST(GuardedMean, IsExactThroughSecureSumsAtAnyMagnitude) {
  const std::vector<float> result = Rounds(guarded_mean({.secure = true}), "float32[3]")
                                        .run_rows({{1e-8, -3e12, 0}, {5e-8, -7e12, 0}}, {3, 1});
  EXPECT_FLOAT_EQ(result[0], 2e-8);
  EXPECT_FLOAT_EQ(result[1], -4e12);
  EXPECT_EQ(result[2], 0);
}

TEST(GuardedMean, LimitsOnlyTheClientsThatStandOut) {
  for (const bool secure : {false, true}) {
    Rounds rounds(guarded_mean({.secure = secure, .limits = true}), "float32");
    const auto with = [&](float last) {
      return rounds.run({3.0F, 3.0F, 3.0F, last}).item<float>();
    };
    EXPECT_FLOAT_EQ(with(7), 4);
    // 3 is in the class that ends at 4, so the bound is 8.
    EXPECT_FLOAT_EQ(with(-100), (9 - 8) / 4.0);
    EXPECT_FLOAT_EQ(with(1e30), 9 / 4.0);
    EXPECT_FLOAT_EQ(rounds.run({0.0F, 0.0F, 5.0F}, {0, 0, 1}).item<float>(), 5);
    EXPECT_TRUE(std::isnan(rounds.run({}).item<float>()));
    EXPECT_EQ(rounds.state_type(), Rounds(mean(), "float32").state_type());
  }
}

TEST(GuardedMean, MovesWhatFewClientsChange) {
  for (const bool secure : {false, true}) {
    Rounds rounds(guarded_mean({.secure = secure, .limits = true}), "float32");
    const auto total = [&](float a, float b, float c = 0) {
      return 5 * rounds.run({0.0F, 0.0F, c, b, a}).item<float>();
    };
    EXPECT_FLOAT_EQ(total(0, 0), 0);
    EXPECT_FLOAT_EQ(total(100, 0), 100);
    EXPECT_FLOAT_EQ(total(3, 5), 8);
    // One client can neither stall it, nor set its bound, nor move it far alone.
    EXPECT_FLOAT_EQ(total(0.5, 1e-12), 0.5);
    EXPECT_FLOAT_EQ(total(3, 1e30), 3 + 8);
    EXPECT_FLOAT_EQ(total(1e30, 0), 256);
    // The idle clients do not lower the bound of the others.
    EXPECT_FLOAT_EQ(total(3, 7, 0.001), 10.001);
    EXPECT_FLOAT_EQ(total(3, 3, 1e30), 6);
  }
}

}  // namespace
}  // namespace hansa::test
