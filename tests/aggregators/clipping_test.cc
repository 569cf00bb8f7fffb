// Quantile estimation, clipping, zeroing, and measurements.
#include "hansa/aggregators/clipping.h"

#include <numeric>

#include "hansa/aggregators/measurements.h"
#include "hansa/aggregators/presets.h"
#include "hansa/aggregators/secure.h"
#include "tests/support/aggregators.h"

namespace hansa::test {
namespace {

using namespace aggregators;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

float estimate_after(const QuantileOptions& options, const std::vector<float>& numbers,
                     int rounds = 1) {
  const EstimationProcess process = quantile_estimation(options);
  const Value clients = Value::clients(std::vector<Value>(numbers.begin(), numbers.end()));
  Runtime runtime({.threads = 1});
  Value state = runtime.run(process.initialize);
  for (int round = 0; round < rounds; ++round)
    state = runtime.run(process.next, Value::tuple({state, clients}));
  return runtime.run(process.report, state).item<float>();
}

TEST(Quantile, MovesByTheShareOfClientsBelow) {
  const std::vector<float> numbers = {0.5, 2, 3, 4};
  QuantileOptions options{.initial_estimate = 2, .target_quantile = 0.9, .learning_rate = 0.5};
  const float moved = 2 * std::exp(0.5F * 0.4F);
  EXPECT_FLOAT_EQ(estimate_after(options, numbers), moved);
  options.vote_sum = secure_sum(1.0);
  options.multiplier = 2;
  options.increment = 1;
  EXPECT_FLOAT_EQ(estimate_after(options, numbers), 2 * moved + 1);
  EXPECT_FLOAT_EQ(estimate_after({.initial_estimate = -1, .geometric_update = false}, numbers),
                  -0.9);
  // The votes add up to -1.
  EXPECT_FLOAT_EQ(estimate_after({.learning_rate = 1, .expected_clients = 10}, numbers),
                  std::exp(0.1F));
}

TEST(Quantile, FindsTheQuantile) {
  std::vector<float> numbers(20);
  std::iota(numbers.begin(), numbers.end(), 1);
  EXPECT_NEAR(estimate_after({.target_quantile = 0.8, .learning_rate = 0.5}, numbers, 60), 16.5,
              0.5);
}

TEST(Quantile, SurvivesDegenerateRounds) {
  EXPECT_EQ(estimate_after({}, {}), 1);
  EXPECT_EQ(estimate_after({}, {NAN}), 1);
  EXPECT_EQ(estimate_after({}, {NAN, 5}), estimate_after({}, {5}));
  EXPECT_EQ(estimate_after({.learning_rate = 500}, {0}, 3), 1e-30F);
  EXPECT_EQ(estimate_after({.learning_rate = 500}, {INFINITY}, 3), 1e30F);
}

TEST(Quantile, RefusesOptionsOutOfRange) {
  EXPECT_EQ(message_of([] { quantile_estimation({.target_quantile = 2}); }),
            "the target quantile must be from 0 to 1, got 2");
  EXPECT_THROW(quantile_estimation({.initial_estimate = 0}), ValueError);
  EXPECT_THROW(quantile_estimation({.learning_rate = NAN}), ValueError);
  EXPECT_THROW(quantile_estimation({.expected_clients = 0}), ValueError);
  EXPECT_THROW(quantile_estimation({.vote_sum = mean()}), TypeError);
}

TEST(Clipping, ScalesAllTensorsTogether) {
  Rounds rounds(clipping(2.5, sum()), "<a=float32,b=float64[1]>");
  const auto value = [](float a, double b) {
    return Value::tuple({a, Tensor::vector<double>({b})});
  };
  EXPECT_EQ(to_string(rounds.run({value(3, -4), value(1.5, 2), value(0, 0)})), "<a=3,b=[0]>");
  EXPECT_EQ(to_string(rounds.measurements), "<clipping=<>,clipping_norm=2.5,clipped_count=1>");
  EXPECT_EQ(rounds.state_type(), "<clipping_norm=<>,inner_agg=<>,clipped_count_agg=<>>");
}

TEST(Clipping, TakesHalvesWhoseSquaresOverflowAndValuesWithNoTensor) {
  const Value clipped = Rounds(clipping(1.0, sum()), "float16").run({Float16(-1000.0F)});
  EXPECT_EQ(to_string(clipped), "-1");
  EXPECT_EQ(to_string(Rounds(clipping(1.0, sum()), "<>").run({Value()})), "<>");
}

TEST(Clipping, UsesTheBoundFromBeforeTheRound) {
  Rounds rounds(clipping(quantile_estimation({.learning_rate = 1}), mean()), "float32[1]");
  EXPECT_THAT(rounds.run_rows({{8}, {-9}}, {3, 1}), are_near({0.5}));
  EXPECT_THAT(rounds.run_rows({{8}}), are_near({std::exp(0.5F)}));
}

TEST(Zeroing, GoesByTheChosenNorm) {
  const auto kept = [](Norm norm) {
    return Rounds(zeroing(4.5, sum(), norm), "float32[2]")
        .run_rows({{1, 1}, {3, -3}, {-4, 4}, {0, -5}});
  };
  EXPECT_THAT(kept(Norm::kL1), ElementsAre(1, 1));
  EXPECT_THAT(kept(Norm::kL2), ElementsAre(4, -2));
  EXPECT_THAT(kept(Norm::kMaximum), ElementsAre(0, 2));
}

TEST(Zeroing, AndClippingStopWhatIsNotFinite) {
  for (const Factory& factory : {zeroing(9.0, mean()), clipping(9.0, mean())}) {
    Rounds rounds(factory, "float32[2]");
    EXPECT_THAT(rounds.run_rows({{4, 8}, {NAN, 1}, {1, -INFINITY}, {1e30, 0}}), ElementsAre(1, 2));
    EXPECT_EQ(rounds.measurements[2].item<int32_t>(), 3);
  }
}

TEST(Clipping, RefusesBadBoundsAndValues) {
  EXPECT_THROW(clipping(0.0, sum()), ValueError);
  EXPECT_THROW(zeroing(double{NAN}, sum()), ValueError);
  EXPECT_THROW(clipping(1.0, sum(), mean()), TypeError);
  EXPECT_THROW(clipping(1.0, sum()).create(DType::kInt32), TypeError);
  const EstimationProcess process = quantile_estimation({});
  const Computation nothing = federated_computation(
      at_server(DType::kFloat32), [](const Traced&) { return nothing_at_server(); });
  EXPECT_THAT(message_of<TypeError>([&] { clipping(process.map(nothing), sum()); }),
              HasSubstr("the clipping norm must report float32@SERVER"));
}

TEST(Presets, HaveTheDefaultsOfTff) {
  Rounds rounds(robust_aggregator(), "float32[1]");
  EXPECT_THAT(rounds.run_rows({{0.5}, {2}, {22}}), are_near({0.5}));
  EXPECT_EQ(to_string(rounds.measurements),
            "<zeroing=<clipping=<mean_value=<>,mean_weight=<>>,clipping_norm=1,clipped_count=1>,"
            "zeroing_norm=21,zeroed_count=1>");
  rounds.run_rows({});
  EXPECT_NEAR(rounds.measurements["zeroing_norm"].item<float>(),
              20 * std::pow(10, 0.98 - 2.0 / 3) + 1, 1e-4);
  EXPECT_NEAR(rounds.measurements["zeroing"]["clipping_norm"].item<float>(),
              std::exp(0.2 * (0.8 - 2.0 / 3)), 1e-6);

  Rounds secure(secure_aggregator({.zeroing = false, .clipping = false}), "float32[1]");
  EXPECT_THAT(secure.run_rows({{1}, {300}}), are_near({50.5}, 0.01));
  EXPECT_EQ(secure.measurements["mean_weight"]["secure_upper_threshold"].item<float>(), 1048575);

  Rounds compressed(compression_aggregator({false, false, false}),
                    "<float32[20000],float32[20001]>");
  compressed.run({Value::tuple(
      {Tensor::zeros(DType::kFloat32, {20000}), Tensor::zeros(DType::kFloat32, {20001})})});
  EXPECT_EQ(compressed.traffic.up, 20000 * 4 + 20001 + 8 + 4);
}

TEST(Measurements, FollowThoseOfTheInnerAggregator) {
  const Measurers measurers{[](const Traced&, const std::optional<Traced>& weight) {
                              return Traced::structure({{"mean_weight", federated_max(*weight)}});
                            },
                            [](const Traced& result) {
                              return federated_zip(Traced::structure({{"result", result}}));
                            }};
  Rounds rounds(add_measurements(mean(), measurers), "float32");
  rounds.run({2.0F, 6.0F}, {3, 1});
  EXPECT_EQ(to_string(rounds.measurements), "<mean_value=<>,mean_weight=3,result=3>");
  EXPECT_THROW(add_measurements(sum(), {}), ValueError);
  EXPECT_THROW(add_measurements(sum(), {.of_result = std::identity()}).create(DType::kInt32),
               TypeError);
}

TEST(Measurements, ForDebuggingDescribeTheNorms) {
  Rounds rounds(add_debug_measurements(sum()), "float32[2]");
  rounds.run_rows({{3, 4}, {0, -1}, {0, -3}});
  EXPECT_EQ(to_string(rounds.measurements),
            "<average_client_norm=3,std_dev_client_norm=2,server_update_max=3,server_update_norm=3,"
            "server_update_min=0>");
  rounds.run_rows({});
  EXPECT_TRUE(all_finite(rounds.measurements));
}

}  // namespace
}  // namespace hansa::test
