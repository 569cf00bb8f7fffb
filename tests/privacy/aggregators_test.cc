#include "hansa/privacy/aggregators.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "hansa/compiler/compile.h"
#include "hansa/formats/computation_format.h"
#include "hansa/runtime/runtime.h"
#include "hansa/types/type_parser.h"
#include "tests/privacy/moments.h"
#include "tests/support/messages.h"

namespace hansa::privacy {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using Floats = std::vector<float>;

/// A process, and its state from round to round.
class Rounds {
 public:
  Rounds(const aggregators::Factory& factory, const std::string& type,
         const RuntimeOptions& options = {.threads = 2, .seed = 1})
      : process(factory.create(parse_type(type))),
        runtime(options),
        state(runtime.run(process.initialize)) {}

  Value next(std::vector<Value> clients = {}) {
    const Value output =
        runtime.run(process.next, Value::tuple({state, Value::clients(std::move(clients))}),
                    {.call_number = ++round});
    state = output["state"];
    measurements = output["measurements"];
    return output["result"];
  }
  Floats floats(std::vector<Value> clients = {}) {
    return next(std::move(clients)).tensor().to_vector<float>();
  }

  AggregationProcess process;
  Runtime runtime;
  Value state;
  Value measurements;
  uint64_t round = 0;
};

Value pair(float a, float b) { return Tensor::vector(Floats{a, b}); }

TEST(PrivateMean, ClipsAllTensorsTogetherAndDividesByTheFixedCohort) {
  Rounds rounds(gaussian_fixed({.noise_multiplier = 0, .clients_per_round = 4}, 5),
                "<a=float32,b=float64>");
  const auto client = [](float a, double b) { return Value::structure({{"a", a}, {"b", b}}); };
  const Value mean = rounds.next({client(30, 40), client(1, -2)});
  EXPECT_NEAR(mean["a"].item<float>(), (3 + 1) / 4.0, 1e-6);
  EXPECT_NEAR(mean["b"].item<double>(), (4 - 2) / 4.0, 1e-6);
}

TEST(PrivateMean, CountsNonFiniteAndOverflowingValuesAsZero) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const NoiseOptions quiet{.noise_multiplier = 0};
  for (const auto& factory : {gaussian_fixed(quiet, 1), tree_aggregation(quiet, 1),
                              gaussian_adaptive(quiet, {.initial_clip = 1})}) {
    EXPECT_TRUE(factory.is_private);
    EXPECT_THAT(Rounds(factory, "float32[2]")
                    .floats({pair(NAN, 1), pair(-kInfinity, 0), pair(3e38, 3e38), pair(0, 0),
                             pair(0.5, 0.25)}),
                ElementsAre(0.5, 0.25));
  }
}

TEST(PrivateMean, ClipsHalvesWhoseSquaresOverflow) {
  Rounds rounds(gaussian_fixed({.noise_multiplier = 0}, 2), "float16[4]");
  EXPECT_TRUE(identical(rounds.next({Tensor::full(DType::kFloat16, {4}, 60000)}).tensor(),
                        Tensor::full(DType::kFloat16, {4}, 1)));
}

TEST(PrivateMean, EveryCoordinateHasNoiseOfTheStatedScaleEvenWithNoClients) {
  // The sizes leave a part of a vector, and of a block of the generator.
  Rounds rounds(gaussian_fixed({.noise_multiplier = 3, .clients_per_round = 12, .seed = 5}, 2),
                "<float32[2085],float32,float64[3]>");
  std::vector<test::Moments> coordinates(2089);
  for (int round = 0; round < 1000; ++round) {
    const Value mean = rounds.next();
    auto coordinate = coordinates.begin();
    for (const float x : mean[0].tensor().values<float>()) coordinate++->add(x);
    coordinate++->add(mean[1].item<float>());
    for (const double x : mean[2].tensor().values<double>()) coordinate++->add(x);
  }
  for (const test::Moments& coordinate : coordinates) {
    // Each is five standard errors.
    ASSERT_NEAR(coordinate.mean(), 0, 0.08);
    ASSERT_NEAR(coordinate.stddev(), 0.5, 0.056);
  }
}

TEST(PrivateMean, NoiseIsNormalAndUncorrelated) {
  Floats noise = Rounds(gaussian_fixed({.seed = 1}, 1), "float32[200000]").floats();
  // The two normals of a pair are 1,024 apart, and blocks 2,048.
  for (const size_t lag : {1, 1024, 2048}) {
    test::Moments products;
    test::Moments of_squares;
    for (size_t i = lag; i < noise.size(); ++i) {
      products.add(noise[i] * noise[i - lag]);
      of_squares.add(std::pow(noise[i] * noise[i - lag], 2));
    }
    EXPECT_NEAR(products.mean(), 0, 0.01) << lag;
    EXPECT_NEAR(of_squares.mean(), 1, 0.04) << lag;
  }
  std::ranges::sort(noise);
  double distance = 0;
  for (size_t i = 0; i < noise.size(); ++i) {
    const double below = std::erfc(-noise[i] / std::sqrt(2.0)) / 2;
    distance = std::max(distance, std::abs(below - static_cast<double>(i) / noise.size()));
  }
  EXPECT_LT(distance, 1.95 / std::sqrt(noise.size())) << "Kolmogorov's test, at 0.1%";
}

TEST(PrivateMean, NoiseIgnoresTheRuntimesSeedAndLeavesNoKeyInTheComputation) {
  for (const auto& factory : {gaussian_fixed({}, 1), tree_aggregation({}, 1),
                              gaussian_adaptive({.clients_per_round = 100})}) {
    Rounds first(factory, "float32[8]");
    Rounds second(factory, "float32[8]");
    EXPECT_NE(first.floats(), second.floats());
    EXPECT_EQ(serialize_computation(first.process.next.expr()),
              serialize_computation(second.process.next.expr()));
  }
}

TEST(PrivateMean, ASeedReplaysAtAnyThreadCountAndAfterARestart) {
  const auto make = {+[](uint64_t seed) { return gaussian_fixed({.seed = seed}, 1); },
                     +[](uint64_t seed) { return tree_aggregation({.seed = seed}, 1); }};
  for (const auto factory : make) {
    const std::vector<Value> clients(9, pair(1, 2));
    Rounds unbroken(factory(7), "float32[2]");
    const Floats first = unbroken.floats(clients);
    Rounds restarted(factory(7), "float32[2]", {.threads = 1, .seed = 1, .optimize = false});
    restarted.state = unbroken.state;
    restarted.round = 1;
    const Floats second = unbroken.floats(clients);
    EXPECT_THAT(restarted.floats(clients), testing::Pointwise(FloatNear(1e-5), second));
    EXPECT_EQ(Rounds(factory(7), "float32[2]", {.threads = 3, .seed = 1}).floats(clients), first);
    EXPECT_NE(first, second);
    EXPECT_NE(Rounds(factory(8), "float32[2]").floats(clients), first);

    const Value twins = Rounds(factory(7), "<float32[4],float32[4]>").next();
    EXPECT_FALSE(identical(twins[0].tensor(), twins[1].tensor()));
  }
}

TEST(PrivateMean, TwoUsesOfOneSeededProcessDiffer) {
  const AggregationProcess process = gaussian_fixed({.seed = 1}, 1).create(DType::kFloat32);
  const Computation twice =
      federated_computation(at_clients(DType::kFloat32), [&](const Traced& x) {
        const Traced state = process.initialize();
        return Traced::tuple({process.next(state, x)["result"], process.next(state, x)["result"]});
      });
  const Value both = Runtime().run(twice, Value::clients({1.0f}));
  EXPECT_NE(both[0].item<float>(), both[1].item<float>());
}

TEST(PrivateMean, VisitsClientsOnce) {
  for (const auto& factory : {gaussian_fixed({}, 1), tree_aggregation({}, 1),
                              gaussian_adaptive({.clients_per_round = 100})}) {
    const auto stages =
        compiler::compile(factory.create(parse_type("float32[3]")).next.expr()).stages;
    EXPECT_EQ(std::ranges::count_if(stages, &compiler::Stage::has_clients), 1);
  }
}

TEST(PrivateMean, RefusesBadSettings) {
  EXPECT_THROW(gaussian_fixed({.noise_multiplier = -1}, 1), ValueError);
  EXPECT_THROW(gaussian_fixed({.noise_multiplier = NAN}, 1), ValueError);
  EXPECT_THROW(gaussian_fixed({.clients_per_round = 0}, 1), ValueError);
  EXPECT_THROW(tree_aggregation({}, 0), ValueError);
  EXPECT_THROW(gaussian_fixed({.record_sum = aggregators::mean()}, 1), TypeError);
  for (const char* type : {"int32", "float32[?]", "<>"})
    EXPECT_THROW(gaussian_fixed({}, 1).create(parse_type(type)), TypeError) << type;
  EXPECT_THAT(test::message_of([] { gaussian_adaptive({.clients_per_round = 10}); }),
              HasSubstr("raise clipped_count_stddev"));
}

float clip_of(const Rounds& rounds) {
  return rounds.measurements["dp_query_metrics"]["clip"].item<float>();
}

TEST(AdaptiveClip, MovesGeometricallyTowardsTheQuantile) {
  Rounds rounds(
      gaussian_adaptive({.noise_multiplier = 0, .clients_per_round = 4}, {.initial_clip = 1}),
      "float32");
  const std::vector<Value> clients = {0.5f, 2.0f, -3.0f, 4.0f};
  EXPECT_FLOAT_EQ(rounds.next(clients).item<float>(), (0.5 + 1 - 1 + 1) / 4);
  EXPECT_FLOAT_EQ(clip_of(rounds), std::exp(0.2 * (0.5 - 0.25)));
  for (int round = 0; round < 30; ++round) rounds.next(clients);
  EXPECT_THAT(clip_of(rounds), FloatNear(2.5, 0.5));
}

TEST(AdaptiveClip, NeverVanishes) {
  Rounds rounds(gaussian_adaptive({.noise_multiplier = 0}, {.learning_rate = 1000}), "float32");
  rounds.next({0.0f});
  EXPECT_FLOAT_EQ(clip_of(rounds), 1e-12);
}

TEST(AdaptiveClip, SharesTheNoiseBetweenTheSumAndTheCount) {
  // 1 / 3^2 = 1 / 5^2 + 1 / (2 * 1.875)^2
  Rounds rounds(gaussian_adaptive({.noise_multiplier = 3, .clients_per_round = 100, .seed = 1},
                                  {.initial_clip = 2, .learning_rate = 1, .count_stddev = 1.875}),
                "float32");
  test::Moments sum;
  test::Moments count;
  for (float clip = 2; rounds.round < 2000; clip = clip_of(rounds)) {
    sum.add(100 * rounds.next().item<float>() / clip);
    count.add(100 * std::log(clip_of(rounds) / clip));
  }
  EXPECT_NEAR(sum.stddev(), 5, 0.3);
  EXPECT_NEAR(count.stddev(), 1.875, 0.11);
}

TEST(DpAggregator, CanZeroOutliersFirst) {
  const auto first_mean = [](bool zeroing) {
    return Rounds(dp_aggregator(0, 2, zeroing), "float32").next({1.0f, 100.0f}).item<float>();
  };
  EXPECT_FLOAT_EQ(first_mean(true), 0.05);
  EXPECT_FLOAT_EQ(first_mean(false), 0.1);
  EXPECT_TRUE(dp_aggregator(1, 100).is_private);
}

TEST(TreeAggregation, TheRunningTotalHasTheNoiseOfOneNodePerBit) {
  for (const bool efficient : {false, true}) {
    Rounds rounds(tree_aggregation({.noise_multiplier = 1.5, .seed = 3}, 2, efficient),
                  "float32[100,100]");
    std::vector<double> totals(10'000);
    for (int round = 1; round <= 17; ++round) {
      const Floats change = rounds.floats();
      test::Moments total;
      for (size_t i = 0; i < totals.size(); ++i) total.add(totals[i] += change[i]);
      double nodes = 0;
      for (int level = 0; level < 5; ++level)
        nodes += (round >> level) % 2 * (efficient ? 1 / (2 - std::pow(0.5, level)) : 1);
      EXPECT_NEAR(total.stddev() / (3 * std::sqrt(nodes)), 1, 0.03) << round;
    }
    EXPECT_EQ(rounds.state["query_state"]["tree"]["noise"][0].tensor().shape(), Shape({2, 10'000}));
  }
}

}  // namespace
}  // namespace hansa::privacy
