#include "hansa/aggregators/secure.h"

#include "hansa/aggregators/quantile.h"
#include "tests/support/aggregators.h"

namespace hansa::test {
namespace {

using namespace aggregators;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(SecureSum, OfIntegersIsExactWithinItsBounds) {
  Rounds rounds(secure_sum(5, -2), "int32[2]");
  EXPECT_EQ(to_string(rounds.run({ints({2}, {1, -2}), ints({2}, {9, -1}), ints({2}, {6, -7})})),
            "[11,-5]");
  EXPECT_EQ(to_string(rounds.measurements),
            "<secure_upper_clipped_count=2,secure_lower_clipped_count=1,secure_upper_threshold=5,"
            "secure_lower_threshold=-2>");
  const int64_t large = (int64_t{1} << 60) + 1;
  EXPECT_EQ(Rounds(secure_sum(large), "int64").run({large, large - 7}).item<int64_t>(),
            2 * large - 7);
}

TEST(SecureSum, OfFloatsIsAsFineAsItsBits) {
  EXPECT_THAT(Rounds(secure_sum(2.0), "float32[3]").run_rows({{0.123, 5, 0}, {1, -0.5, 0}}),
              ElementsAre(::testing::FloatEq(1.123), 1.5, 0));
  EXPECT_THAT(
      Rounds(secure_sum(3.0, 0.0, {.bits = 2}), "float32[2]").run_rows({{0.4, 1.6}, {2.9, -1}}),
      ElementsAre(3, 2));
  EXPECT_NEAR(Rounds(secure_sum(101.0, 100.0), "float64").run({100.25, 100.5}).item<double>(),
              200.75, 1e-9);
}

TEST(SecureSum, CountsNanAsZeroAndReportsIt) {
  Rounds rounds(secure_sum(2.0), "float32[2]");
  EXPECT_THAT(rounds.run_rows({{NAN, 1}, {1, -INFINITY}}), are_near({1, -1}));
  EXPECT_EQ(rounds.measurements["secure_upper_clipped_count"].item<int32_t>(), 1);
  EXPECT_EQ(rounds.measurements["secure_lower_clipped_count"].item<int32_t>(), 2);
}

TEST(SecureSum, EstimatesItsBounds) {
  const auto estimate = [](double initial) {
    return quantile_estimation(
        {.initial_estimate = initial, .learning_rate = 2, .geometric_update = false});
  };
  Rounds one(secure_sum(estimate(1)), "float32[2]");
  EXPECT_THAT(one.run_rows({{0.5, -9}}), are_near({0.5, -1}));
  EXPECT_THAT(one.run_rows({{0.5, -9}}), are_near({0.5, -2}));
  Rounds two(secure_sum(estimate(5), estimate(1)), "float32[2]");
  EXPECT_THAT(two.run_rows({{9, 0}}), are_near({5, 1}));
  EXPECT_THAT(two.run_rows({{9, -3}}), are_near({6, 0}));
  EXPECT_THAT(Rounds(secure_sum(estimate(1), estimate(1)), "float32[1]").run_rows({{0}, {7}}),
              ElementsAre(2));
  EXPECT_THAT(Rounds(secure_sum(estimate(1), estimate(3)), "float32[1]").run_rows({{2}}),
              are_near({2}));
}

TEST(SecureSum, DerivesItsWidthFromTheRangeAndTheCohort) {
  EXPECT_EQ(secure_sum_width(1, 1), 1);
  EXPECT_EQ(secure_sum_width(255, 257), 16);
  EXPECT_EQ(secure_sum_width(256, 256), 17);
  EXPECT_EQ(secure_sum_width(~uint64_t{0}, 4), 66);
  const auto bytes_per_element = [](int64_t clients) {
    Rounds rounds(secure_sum(1.0, {}, {.bits = 16, .most_clients = clients}), "float32[1000]");
    rounds.run_rows(random_rows(1, 1, 1000));
    return rounds.traffic.up / 1000;
  };
  EXPECT_EQ(bytes_per_element(32768), 4);
  EXPECT_EQ(bytes_per_element(32769), 8);
}

TEST(SecureSum, RefusesRatherThanWraps) {
  EXPECT_THAT(message_of([] { secure_sum(int64_t{1} << 50, 0, {.most_clients = 10000}); }),
              HasSubstr("needs 64 bits, but has at most 63"));
  const auto refusal = [](const Factory& factory, const char* type,
                          const std::vector<Value>& values) {
    return message_of<ExecutionError>([&] { Rounds(factory, type).run(values); });
  };
  const Factory for_two = secure_sum(1.0, {}, {.bits = 30, .most_clients = 2});
  EXPECT_NEAR(Rounds(for_two, "float32").run({1.0F, 1.0F}).item<float>(), 2, 1e-6);
  EXPECT_THAT(refusal(for_two, "float32", {1.0F, 1.0F, 1.0F}), HasSubstr("would wrap"));
  const int64_t huge = int64_t{1} << 62;
  EXPECT_THAT(refusal(secure_sum(huge, 0), "int64", {huge, huge}), HasSubstr("would wrap"));
  EXPECT_THAT(refusal(secure_sum(huge + 1, huge), "int64", {huge, huge}), HasSubstr("would wrap"));
  EXPECT_THAT(refusal(secure_sum(2'000'000'000), "int32", {2'000'000'000, 2'000'000'000}),
              HasSubstr("would wrap in int32"));
}

TEST(SecureSum, RefusesBoundsThatDoNotFit) {
  EXPECT_THROW(secure_sum(-1), ValueError);
  EXPECT_THROW(secure_sum(1.0, 1.0), ValueError);
  EXPECT_THROW(secure_sum(double{INFINITY}), ValueError);
  EXPECT_THROW(secure_sum(1.0, 0), TypeError);
  EXPECT_THROW(secure_sum(1.0, {}, {.bits = 33}), ValueError);
  EXPECT_THROW(secure_sum(1).create(DType::kFloat32), TypeError);
  EXPECT_THROW(secure_sum(1.0).create(parse_type("<float32,float64>")), TypeError);
  EXPECT_THROW(secure_sum(300).create(DType::kInt8), ValueError);
}

TEST(SecureQuantizedSum, TakesABoundForEachTensor) {
  const Computation total = federated_computation(
      parse_type("<{<int64,float32>}@CLIENTS,<int64,float32>@SERVER,<int64,float32>@SERVER>"),
      secure_quantized_sum);
  const auto pair = [](int64_t a, float b) { return Value::tuple({a, b}); };
  const Value clients = Value::clients({pair(1, 0.5), pair(99, -4)});
  EXPECT_EQ(to_string(Runtime().run(total, Value::tuple({clients, pair(0, -1), pair(10, 1)}))),
            "<11,-0.5>");
  EXPECT_THAT(message_of<ExecutionError>([&] {
                Runtime().run(total, Value::tuple({clients, pair(0, 2), pair(10, 1)}));
              }),
              HasSubstr("bounds must be in order"));
  EXPECT_THROW(federated_computation(parse_type("<{int32}@CLIENTS,float32@SERVER,float32@SERVER>"),
                                     secure_quantized_sum),
               TypeError);
}

TEST(SecureModularSum, WrapsOnPurpose) {
  const std::vector<Value> values = {ints({3}, {3, -1, 1}), ints({3}, {3, -1, 2})};
  EXPECT_EQ(to_string(Rounds(secure_modular_sum(4), "int32[3]").run(values)), "[2,2,3]");
  EXPECT_EQ(to_string(Rounds(secure_modular_sum(4, true), "int32[3]").run(values)), "[-1,-2,3]");
  EXPECT_THROW(secure_modular_sum(0), ValueError);
  EXPECT_THROW(secure_modular_sum(200).create(DType::kInt8), TypeError);
  EXPECT_THROW(secure_modular_sum(4, true).create(DType::kUInt8), TypeError);
}

}  // namespace
}  // namespace hansa::test
