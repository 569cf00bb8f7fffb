// Rounding, bitwise ops, special functions, and stateless random numbers.
#include <cmath>
#include <limits>

#include "hansa/ops/math.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using ::testing::HasSubstr;

std::string printed(std::string_view op, const std::vector<Tensor>& inputs,
                    const Attrs& attrs = {}) {
  return to_string(run_op(op, inputs, attrs));
}
Tensor doubles(const std::vector<double>& values) { return Tensor::vector(values); }
void check_gradient(std::string_view op, const std::vector<Tensor>& inputs) {
  SCOPED_TRACE(op);
  expect_gradients([&](Inputs in) { return in[0].graph().apply(op, in); }, inputs);
}

TEST(RoundingOps, RoundEachTheirOwnWay) {
  const Tensor x = floats({5}, {-1.5, 0.5, 1.5, 2.5, 2.75});
  EXPECT_EQ(printed("Floor", {x}), "[-2,0,1,2,2]");
  EXPECT_EQ(printed("Ceil", {x}), "[-1,1,2,3,3]");
  EXPECT_EQ(printed("Round", {x}), "[-2,0,2,2,3]");
  EXPECT_EQ(printed("Rint", {x}), "[-2,0,2,2,3]");
  EXPECT_EQ(printed("Round", {ints({}, {16777217})}), "16777217");
}

TEST(RoundingOps, DivideWithEverySign) {
  for (const std::vector<Tensor>& operands :
       {std::vector{ints({4}, {7, -7, 7, -7}), ints({4}, {2, 2, -2, -2})},
        std::vector{floats({4}, {7, -7, 7, -7}), floats({4}, {2, 2, -2, -2})}}) {
    EXPECT_EQ(printed("FloorDiv", operands), "[3,-4,-4,3]");
    EXPECT_EQ(printed("FloorMod", operands), "[1,1,-1,-1]");
    EXPECT_EQ(printed("TruncateDiv", operands), "[3,-3,-3,3]");
    EXPECT_EQ(printed("TruncateMod", operands), "[1,-1,1,-1]");
  }
  EXPECT_EQ(printed("FloorMod", {Tensor::scalar<uint8_t>(254), Tensor::scalar<uint8_t>(255)}),
            "254");
  check_gradient("FloorMod", {doubles({7.3, -7.3}), doubles({2})});
  check_gradient("Mod", {doubles({7.3, -7.3}), doubles({2})});
}

TEST(RoundingOps, NeverTrap) {
  const Tensor lowest = ints({}, {std::numeric_limits<int32_t>::min()});
  EXPECT_TRUE(close(run_op("FloorDiv", {lowest, ints({}, {-1})}), lowest));
  EXPECT_EQ(printed("FloorMod", {lowest, ints({}, {-1})}), "0");
  for (const char* op : {"FloorDiv", "FloorMod", "TruncateDiv", "TruncateMod"}) {
    EXPECT_THAT(message_of<ExecutionError>([&] {
                  run_op(op, {ints({}, {5}), ints({}, {0})});
                }),
                HasSubstr("integer division of 5 by zero"));
  }
}

TEST(BitwiseOps, WorkOnBits) {
  const std::vector<Tensor> operands = {ints({}, {12}), ints({}, {10})};
  EXPECT_EQ(printed("BitwiseAnd", operands), "8");
  EXPECT_EQ(printed("BitwiseOr", operands), "14");
  EXPECT_EQ(printed("BitwiseXor", operands), "6");
  EXPECT_EQ(printed("Invert", {Tensor::scalar<uint8_t>(1)}), "254");
  const Tensor shifts = ints({3}, {-1, 2, 99});
  EXPECT_EQ(printed("LeftShift", {ints({}, {3}), shifts}), "[3,12,-2147483648]");
  EXPECT_EQ(printed("RightShift", {ints({}, {-8}), shifts}), "[-8,-2,-1]");
}

TEST(BitwiseOps, BitcastSplitsAndJoinsElements) {
  EXPECT_EQ(printed("Bitcast", {floats({}, {1})}, {{"type", DType::kInt32}}), "1065353216");
  EXPECT_EQ(printed("Bitcast", {ints({1}, {0x20001})}, {{"type", DType::kInt16}}), "[[1,2]]");
  EXPECT_EQ(printed("Bitcast", {ints({2}, {1, 1})}, {{"type", DType::kInt64}}), "4294967297");
  EXPECT_THROW(printed("Bitcast", {ints({3}, {1, 1, 1})}, {{"type", DType::kInt64}}), ValueError);
}

TEST(SpecialOps, MatchTheirDefinitions) {
  const std::vector<std::pair<const char*, double (*)(double)>> functions = {
      {"Sin", std::sin},
      {"Cos", std::cos},
      {"Tan", std::tan},
      {"Erf", std::erf},
      {"Erfc", std::erfc},
      {"Expm1", [](double x) { return std::exp(x) - 1; }},
      {"Log1p", [](double x) { return std::log(1 + x); }},
      {"Elu", [](double x) { return x > 0 ? x : std::exp(x) - 1; }},
      {"Relu6", [](double x) { return std::clamp(x, 0.0, 6.0); }},
      {"Softplus", [](double x) { return std::log(1 + std::exp(x)); }},
      {"LeakyRelu", [](double x) { return std::max(x, 0.2 * x); }}};
  const Tensor x = doubles({-0.7, 0.3, 6.5});
  for (const auto& [op, f] : functions) {
    EXPECT_TRUE(close(run_op(op, {x}), doubles({f(-0.7), f(0.3), f(6.5)}))) << op;
    check_gradient(op, {x});
  }
  EXPECT_EQ(printed("Softplus", {floats({2}, {1000, -1000})}), "[1000,0]");
}

TEST(SpecialOps, GuardedProductsAreZeroWhereTheirFactorIs) {
  const Tensor x = doubles({0, 2});
  EXPECT_TRUE(close(run_op("Xdivy", {x, doubles({0, 4})}), doubles({0, 0.5})));
  EXPECT_TRUE(close(run_op("Xlogy", {x, doubles({0, 4})}), doubles({0, std::log(16.0)})));
  EXPECT_TRUE(close(run_op("Xlog1py", {x, doubles({-1, 3})}), doubles({0, std::log(16.0)})));
  for (const char* op : {"Xdivy", "Xlogy", "Xlog1py"})
    check_gradient(op, {doubles({1.5, -2}), doubles({0.8})});
}

TEST(StatelessRandomOps, GiveTensorFlowsNumbers) {
  const std::vector<Tensor> inputs = {ints({1}, {3}), ints({2}, {1, -2})};
  const auto keyed = [&](int algorithm) {
    return run(
        [&](Inputs in) {
          const GraphBuilder& graph = in[0].graph();
          const BuiltNode& key = graph.add("StatelessRandomGetKeyCounter", {in[1]});
          return graph.apply("StatelessRandomUniformV2",
                             {in[0], graph.output(key, 0), graph.output(key, 1),
                              graph.constant(ints({}, {algorithm}))});
        },
        inputs);
  };
  const Tensor expected = floats({3}, {0.74768043F, 0.75662565F, 0.84331036F});
  EXPECT_TRUE(close(run_op("StatelessRandomUniform", inputs), expected, 1e-7));
  EXPECT_TRUE(close(keyed(1), expected, 1e-7));
  EXPECT_TRUE(close(keyed(3), expected, 1e-7));
  EXPECT_THROW(keyed(2), ExecutionError);
  EXPECT_THROW(run_op("StatelessRandomUniform", {inputs[0], ints({1}, {1})}), ValueError);
}

}  // namespace
}  // namespace hansa::test
