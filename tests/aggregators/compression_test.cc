// Encoders, rotations, and the other changes of form.
#include <bit>

#include "hansa/aggregators/encoded.h"
#include "hansa/aggregators/measurements.h"
#include "hansa/aggregators/secure.h"
#include "hansa/aggregators/transforms.h"
#include "tests/support/aggregators.h"

namespace hansa::test {
namespace {

using namespace aggregators;
using ::testing::Each;
using ::testing::ElementsAre;

/// A sum that shows its result as the measurement `seen`.
Factory spy() {
  return add_measurements(sum(), {.of_result = [](const Traced& total) {
                            return Traced::structure({{"seen", total}});
                          }});
}

TEST(Quantize, RoundsToANeighbouringLevelAndSendsOnlyItsBits) {
  const Rows one = random_rows(1, 1, 1001);
  const auto [least, most] = std::ranges::minmax(one[0]);
  for (int bits = 1; bits <= 16; ++bits) {
    Rounds rounds(encoded_sum(quantize(bits)), "float32[1001]");
    const float step = (most - least) / static_cast<float>((1 << bits) - 1);
    const std::vector<float> decoded = rounds.run_rows(one);
    EXPECT_THAT(decoded, are_near(one[0], step + 1e-6F)) << bits;
    for (const float x : decoded) ASSERT_NEAR(std::remainder(x - least, step), 0, 1e-6) << bits;
    const int words = (1001 + 64 / bits - 1) / (64 / bits);
    EXPECT_EQ(rounds.traffic.up, 8 + (bits % 8 == 0 ? 1001 * bits / 8 : 8 * words)) << bits;
  }
}

TEST(Quantize, HasNoBiasAndDrawsAnewForEachClientAndRound) {
  const std::vector<float> row = {0, 0.1, 0.5, 0.75, 1};
  Rounds rounds(encoded_mean(quantize(1)), "float32[5]");
  const std::vector<float> first = rounds.run_rows(Rows(2000, row));
  EXPECT_THAT(first, are_near(row, 0.04));
  EXPECT_NE(rounds.run_rows(Rows(2000, row)), first);
}

TEST(Quantize, KeepsConstantsShapesAndDtypes) {
  Rounds rounds(encoded_sum(quantize(3), 1), "<a=float64[2,1],b=<float16[2],float32,float32[0]>>");
  const Value value =
      Value::tuple({Tensor::full(DType::kFloat64, {2, 1}, 0.1),
                    Value::tuple({Tensor::full(DType::kFloat16, {2}, -3), 7.0F, vector_of({})})});
  EXPECT_EQ(to_string(rounds.run({value, value})), "<a=[[0.2],[0.2]],b=<[-6,-6],14,[]>>");
  EXPECT_EQ(rounds.state_type(), "<a=<>,b=<<>,<>,<>>>");
}

TEST(Discretize, RoundsToStepsAndSaturates) {
  Rounds rounds(encoded_mean(discretize(0.5, 4)), "float32[5]");
  EXPECT_THAT(rounds.run_rows({{0.2, 0.3, -1.1, 99, -99}}, {600}),
              ElementsAre(0, 0.5, -1, 3.5, -4));
  EXPECT_EQ(rounds.traffic.up, 8 + 8 + 2 * 4);
}

TEST(TopK, KeepsTheLargestMagnitudes) {
  Rounds rounds(encoded_sum(keep_top_k(0.3)), "float32[5]");
  EXPECT_THAT(rounds.run_rows({{1, -5, 2, 4, 0}, {3, 3, 3, 1, 1}}), ElementsAre(3, -2, 0, 4, 0));
  EXPECT_EQ(rounds.traffic.up, 2 * 2 * (2 + 4));

  std::vector<float> row(70000, 0.25);
  row.back() = -8;
  Rounds both(encoded_sum(keep_top_k(0.07, quantize(8))), "float32[70000]");
  const std::vector<float> decoded = both.run_rows({row});
  EXPECT_EQ(decoded.back(), -8);
  EXPECT_EQ(std::ranges::count(decoded, 0), 70000 - 4900);
  EXPECT_EQ(both.traffic.up, 4900 * (4 + 1) + 8);
}

TEST(Encoders, DoNotHideWhatIsNotFinite) {
  for (const Encoder& encoder : {quantize(8), quantize(3), discretize(1), keep_top_k(0.1)}) {
    Rounds rounds(encoded_sum(encoder), "float32[3]");
    for (const float bad : {NAN, INFINITY, -INFINITY})
      EXPECT_FALSE(all_finite(rounds.run({vector_of({1, bad, 2})})));
  }
}

TEST(Encoders, RefuseBadArguments) {
  EXPECT_EQ(message_of([] { quantize(17); }), "the number of bits must be from 1 to 16, got 17");
  EXPECT_THROW(discretize(0), ValueError);
  EXPECT_THROW(keep_top_k(1.5), ValueError);
  EXPECT_THROW(encoded_sum(quantize(), -1), ValueError);
  EXPECT_THROW(encoded_sum(quantize()).create(parse_type("float32[?]")), TypeError);
  EXPECT_THROW(encoded_sum(quantize()).create(DType::kInt32), TypeError);
  EXPECT_THROW(hadamard_rotated(sum(), 0), ValueError);
  EXPECT_THROW(hadamard_rotated(sum(), 1, 48), ValueError);
  EXPECT_THROW(concatenated(sum()).create(parse_type("<int32,float32>")), TypeError);
}

TEST(Hadamard, IsTheWalshHadamardMatrixTimesSigns) {
  Rounds rounds(hadamard_rotated(spy()), "float32[500]");
  for (const unsigned column : {0, 1, 77, 499}) {
    std::vector<float> unit(500);
    unit[column] = 1;
    rounds.run_rows({unit});
    const std::vector<float> seen = rounds.measurements["hd"]["seen"].tensor().to_vector<float>();
    std::vector<float> expected(512, std::copysign(1 / std::sqrt(512.0F), seen[0]));
    for (unsigned row = 0; row < 512; ++row)
      expected[row] *= std::popcount(row & column) % 2 == 0 ? 1 : -1;
    EXPECT_THAT(seen, are_near(expected, 1e-6));
  }
  EXPECT_EQ(rounds.state_type(), "<<>,int64[2]>");
}

TEST(Rotations, KeepNormsAreUndoneAndChangeEachRound) {
  const Rows one = random_rows(2, 1, 301);
  for (const auto& [factory, length] :
       {std::pair(hadamard_rotated(spy(), 3), 512), std::pair(hadamard_rotated(spy(), 2, 64), 320),
        std::pair(fourier_rotated(spy(), 2), 302)}) {
    Rounds rounds(factory, "float32[301]");
    const auto rotate = [&] {
      EXPECT_THAT(rounds.run_rows(one), are_near(one[0]));
      return rounds.measurements[0]["seen"].tensor().to_vector<float>();
    };
    const std::vector<float> seen = rotate();
    ASSERT_EQ(std::ssize(seen), length);
    const std::vector<float> origin(512);
    EXPECT_NEAR(distance(seen, origin), distance(one[0], origin), 1e-4);
    EXPECT_GT(distance(rotate(), seen), 5);
  }
}

TEST(Rotations, TakeIntegersScalarsAndEmptyTensors) {
  const Value value = Value::tuple({ints({1, 3}, {7, -2, 40}), 5, ints({0}, {})});
  for (const Factory& factory : {hadamard_rotated(), fourier_rotated()}) {
    EXPECT_EQ(to_string(Rounds(factory, "<int32[1,3],int32,int32[0]>").run({value, value})),
              "<[[14,-4,80]],10,[]>");
  }
}

TEST(Hadamard, MakesQuantisingASpikyVectorFarMoreExact) {
  Rows one = random_rows(3, 1, 4096);
  one[0][9] = 300;
  const auto error = [&](const Factory& factory) {
    return distance(Rounds(factory, "float32[4096]").run_rows(one), one[0]);
  };
  EXPECT_LT(4 * error(hadamard_rotated(encoded_sum(quantize(4)))), error(encoded_sum(quantize(4))));
}

TEST(Concatenated, GivesTheInnerAggregatorOneVector) {
  Rounds rounds(concatenated(spy()), "<a=int32[2,1],b=int32>");
  const Value value = Value::tuple({ints({2, 1}, {1, 2}), 3});
  EXPECT_EQ(to_string(rounds.run({value, value})), "<a=[[2],[4]],b=6>");
  EXPECT_EQ(to_string(rounds.measurements), "<seen=[2,4,6]>");
}

TEST(Discretized, GivesTheInnerAggregatorWholeSteps) {
  Rounds rounds(discretized(0.25, secure_sum(100)), "float32[3]");
  EXPECT_THAT(rounds.run_rows({{0.3, -1, NAN}, {0.4, 1e20, 2}}), ElementsAre(0.75, 24, 2));
  EXPECT_EQ(to_string(rounds.state), "<step_size=0.25,inner_agg_process=<>>");
  EXPECT_THAT(rounds.run_rows({}), Each(0));
}

}  // namespace
}  // namespace hansa::test
