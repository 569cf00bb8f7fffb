// Arithmetic, comparisons, unary functions, casts and selection.
#include <cmath>
#include <limits>

#include "hansa/ops/math.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using ::testing::HasSubstr;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr int32_t kLowest = std::numeric_limits<int32_t>::min();
constexpr int32_t kHighest = std::numeric_limits<int32_t>::max();

Tensor as(DType dtype, const Tensor& tensor) { return run_op("Cast", {tensor}, {{"DstT", dtype}}); }

TEST(Arithmetic, BroadcastsBothOperands) {
  EXPECT_TRUE(close(run_op("Sub", {floats({2, 1}, {10, 20}), floats({3}, {1, 2, 3})}),
                    floats({2, 3}, {9, 8, 7, 19, 18, 17})));
  EXPECT_TRUE(close(run_op("Sub", {ints({3}, {1, 2, 3}), ints({2, 1}, {10, 20})}),
                    ints({2, 3}, {-9, -8, -7, -19, -18, -17})));
  EXPECT_TRUE(
      close(run_op("Mul", {floats({0, 3}, {}), floats({3}, {1, 2, 3})}), floats({0, 3}, {})));
}

TEST(Arithmetic, ReportsShapesAndDTypesThatDoNotFit) {
  EXPECT_THAT(
      message_of([] {
        run_op("AddV2", {floats({2}, {1, 2}), floats({3}, {1, 2, 3})});
      }),
      HasSubstr("AddV2(float32[2], float32[3]): the shapes [2] and [3] cannot be broadcast"));
  EXPECT_THAT(message_of<TypeError>([] {
                run_op("AddV2", {floats({}, {1}), ints({}, {1})});
              }),
              HasSubstr("input 1 ('y') must be float32, got int32"));
  EXPECT_THAT(message_of<TypeError>([] { run_op("Sqrt", {ints({}, {4})}); }),
              HasSubstr("Sqrt does not work on int32"));
  EXPECT_THAT(
      message_of<TypeError>([] { run([](Inputs in) { return in[0] * 0.5; }, {ints({}, {4})}); }),
      HasSubstr("0.5 is not a value of type int32"));
}

TEST(Arithmetic, VectorLoopsAgreeWithFloat64) {
  const Tensor a = floats({9}, {0.5F, -2, 0, 3, kNan, kInf, -kInf, 7, 1e-3F});
  const Tensor b = floats({9}, {2, 0, 0, kNan, 1, 2, 3, -7, 40});
  for (const char* op : {"AddV2", "Sub", "Mul", "RealDiv", "DivNoNan", "Maximum", "Minimum",
                         "SquaredDifference", "ReluGrad", "TanhGrad", "SigmoidGrad"}) {
    EXPECT_TRUE(
        close(run_op(op, {a, b}),
              as(DType::kFloat32, run_op(op, {as(DType::kFloat64, a), as(DType::kFloat64, b)}))))
        << op;
  }
  for (const char* op : {"Neg", "Abs", "Square", "Sqrt", "Rsqrt", "Reciprocal", "Exp", "Log",
                         "Tanh", "Sigmoid", "Relu"}) {
    EXPECT_TRUE(close(run_op(op, {a}), as(DType::kFloat32, run_op(op, {as(DType::kFloat64, a)}))))
        << op;
  }
}

TEST(Arithmetic, KeepsNanAndAvoidsItWhereAsked) {
  EXPECT_TRUE(close(run_op("Maximum", {floats({3}, {kNan, 1, 2}), floats({3}, {1, kNan, 3})}),
                    floats({3}, {kNan, kNan, 3})));
  EXPECT_TRUE(
      close(run_op("DivNoNan", {floats({2}, {1, 6}), floats({2}, {0, 3})}), floats({2}, {0, 2})));
  EXPECT_TRUE(
      close(run_op("Sign", {floats({4}, {-3, 0, 2, kNan})}), floats({4}, {-1, 0, 1, kNan})));
}

TEST(Arithmetic, IntegersWrapAndDivideTowardsZero) {
  EXPECT_TRUE(close(run_op("AddV2", {ints({}, {kHighest}), ints({}, {1})}), ints({}, {kLowest})));
  EXPECT_TRUE(close(run_op("Div", {ints({3}, {-7, 7, kLowest}), ints({3}, {2, -2, -1})}),
                    ints({3}, {-3, -3, kLowest})));
  EXPECT_TRUE(close(run_op("Pow", {ints({3}, {2, -3, 0}), ints({3}, {10, 3, 0})}),
                    ints({3}, {1024, -27, 1})));
  EXPECT_TRUE(close(run_op("Abs", {ints({2}, {-4, 5})}), ints({2}, {4, 5})));
  EXPECT_THAT(message_of<ExecutionError>([] {
                run_op("Div", {ints({}, {5}), ints({}, {0})});
              }),
              HasSubstr("node 'Div' (Div): integer division of 5 by zero"));
}

TEST(Arithmetic, WorksOnHalvesComplexNumbersAndStrings) {
  const Tensor half = as(DType::kFloat16, floats({2}, {1.5F, 2048}));
  EXPECT_TRUE(
      close(as(DType::kFloat32, run_op("AddV2", {half, Tensor::full(DType::kFloat16, {}, 1)})),
            floats({2}, {2.5F, 2048})));
  const Tensor unit = Tensor::scalar(std::complex<float>(0, 1));
  EXPECT_EQ(run_op("Mul", {unit, unit}).item<std::complex<float>>(), std::complex<float>(-1, 0));
  EXPECT_EQ(to_string(run_op("Add", {Tensor::vector<std::string>({"a", "b"}),
                                     Tensor::scalar<std::string>("!")})),
            R"(["a!","b!"])");
  EXPECT_TRUE(close(run_op("AddN", {ints({2}, {1, 2}), ints({2}, {10, 20}), ints({2}, {100, 200})}),
                    ints({2}, {111, 222})));
}

TEST(Comparison, GivesBooleans) {
  const std::vector<Tensor> pair = {floats({4}, {1, 2, 3, kNan}), floats({}, {2})};
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"Less", "[true,false,false,false]"},    {"LessEqual", "[true,true,false,false]"},
      {"Greater", "[false,false,true,false]"}, {"GreaterEqual", "[false,true,true,false]"},
      {"Equal", "[false,true,false,false]"},   {"NotEqual", "[true,false,true,true]"}};
  for (const auto& [op, expected] : cases) EXPECT_EQ(to_string(run_op(op, pair)), expected) << op;
  const Tensor odd = floats({3}, {1, kInf, kNan});
  EXPECT_EQ(to_string(run_op("IsFinite", {odd})), "[true,false,false]");
  EXPECT_EQ(to_string(run_op("IsInf", {odd})), "[false,true,false]");
  EXPECT_EQ(to_string(run_op("IsNan", {odd})), "[false,false,true]");
  const std::vector<Tensor> flags = {Tensor::of<bool>({2, 1}, {false, true}),
                                     Tensor::vector<bool>({false, true})};
  EXPECT_EQ(to_string(run_op("LogicalAnd", flags)), "[[false,false],[false,true]]");
  EXPECT_EQ(to_string(run_op("LogicalOr", flags)), "[[false,true],[true,true]]");
  EXPECT_EQ(to_string(run_op("LogicalNot", {flags[1]})), "[true,false]");
}

TEST(Cast, IsDefinedForEveryValue) {
  EXPECT_TRUE(close(as(DType::kInt32, floats({5}, {1.9F, -1.9F, kNan, 3e9F, -kInf})),
                    ints({5}, {1, -1, kLowest, kLowest, kLowest})));
  EXPECT_EQ(to_string(as(DType::kUInt8, ints({2}, {257, -1}))), "[1,255]");
  EXPECT_EQ(to_string(as(DType::kBool, floats({3}, {0, 0.5F, kNan}))), "[false,true,true]");
  EXPECT_THROW(as(DType::kFloat32, Tensor::scalar<std::string>("1")), TypeError);
}

TEST(SelectV2, BroadcastsAllThree) {
  const Tensor row = floats({2}, {1, 2});
  const Tensor nine = floats({}, {9});
  EXPECT_TRUE(close(run_op("SelectV2", {Tensor::of<bool>({2, 1}, {true, false}), row, nine}),
                    floats({2, 2}, {1, 2, 9, 9})));
  EXPECT_TRUE(close(run_op("SelectV2", {Tensor::scalar(true), row, nine}), row));
  EXPECT_TRUE(close(run_op("SelectV2", {Tensor::scalar(false), row, nine}), floats({2}, {9, 9})));
  EXPECT_TRUE(close(run_op("SelectV2", {Tensor::scalar(false), row, floats({2}, {3, 4})}),
                    floats({2}, {3, 4})));
}

}  // namespace
}  // namespace hansa::test
