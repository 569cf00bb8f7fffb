// Inverse and hyperbolic functions, the rarer activations, and ops that test their input.
#include <cmath>

#include "tests/support/arrays.h"

namespace hansa::test {
namespace {

TEST(TrigonometricOps, InvertTheirFunctions) {
  const Tensor x = floats({3}, {0.25, 0.5, 1.25});
  for (const auto& [forward, inverse] :
       {std::pair("Sin", "Asin"), std::pair("Cos", "Acos"), std::pair("Tan", "Atan"),
        std::pair("Sinh", "Asinh"), std::pair("Cosh", "Acosh"), std::pair("Tanh", "Atanh")})
    EXPECT_TRUE(close(run_op(inverse, {run_op(forward, {x})}), x)) << inverse;
  EXPECT_TRUE(close(run_op("Atan2", {run_op("Sin", {x}), run_op("Cos", {x})}), x));
  EXPECT_TRUE(
      close(run_op("Lgamma", {floats({2}, {5, 0})}), floats({2}, {std::log(24.0F), INFINITY})));
  for (const char* op : {"Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Atanh"})
    expect_op_gradients(op, {Tensor::vector<double>({-0.7, 0.1, 0.5})});
  expect_op_gradients("Acosh", {Tensor::vector<double>({1.5, 3})});
  expect_op_gradients("Atan2", {doubles({2, 3}), doubles({3})});
}

TEST(ActivationOps, GiveValuesAndSlopes) {
  const Tensor x = floats({4}, {-0.5, 0, 3, 6});
  const Tensor twos = floats({4}, {2, 2, 2, 2});
  const auto expect = [](const Tensor& actual, const std::vector<float>& expected) {
    EXPECT_TRUE(close(actual, Tensor::vector(expected)));
  };
  expect(run_op("Selu", {x}), {-0.6917582, 0, 3.152103, 6.304206});
  expect(run_op("Softsign", {x}), {-1 / 3.0F, 0, 0.75, 6 / 7.0F});
  expect(run_op("Relu6Grad", {twos, x}), {0, 0, 2, 0});
  expect(run_op("EluGrad", {twos, x}), {1, 2, 2, 2});
  expect(run_op("LeakyReluGrad", {twos, x}), {0.4, 0.4, 2, 2});
  expect(run_op("SoftplusGrad", {twos, x}), {0.7550813, 1, 1.9051483, 1.9950548});
  expect(run_op("ReciprocalGrad", {x, twos}), {-0.5, 0, -18, -72});
  expect(run_op("MulNoNan", {floats({}, {INFINITY}), x}), {-INFINITY, 0, INFINITY, INFINITY});
  expect(run_op("ClipByValue", {x, floats({}, {0}), twos}), {0, 0, 2, 2});
  expect_refusal("[4] and [] must be equal", "Relu6Grad", {x, floats({}, {1})});
  expect_op_gradients("Selu", {doubles({6})});
  expect_op_gradients("Softsign", {doubles({6})});
  expect_op_gradients("MulNoNan", {doubles({2, 3}), doubles({3})});
  expect_op_gradients("ClipByValue", {doubles({9}), Tensor::scalar(-0.3), Tensor::scalar(0.3)});
}

TEST(ActivationOps, BoundLongTensors) {
  Random random(6);
  const Tensor x = random_tensor(random, {2500}, -3, 9);
  std::vector<float> bounded;
  std::vector<float> passed;
  for (const float value : x.values<float>()) {
    bounded.push_back(std::clamp(value, 0.0F, 6.0F));
    passed.push_back(bounded.back() == value ? value : 0);
  }
  EXPECT_TRUE(close(run_op("Relu6", {x}), Tensor::vector(bounded), 0));
  EXPECT_TRUE(close(run_op("Relu6Grad", {x, x}), Tensor::vector(passed), 0));
}

TEST(CheckOps, PassOrRefuseTheirInput) {
  EXPECT_EQ(printed("EnsureShape", {counting({2})}, {{"shape", Shape{kUnknown}}}), "[1,2]");
  expect_refusal("expected the shape [3], got [2]", "EnsureShape", {counting({2})},
                 {{"shape", Shape{3}}});
  const Attrs loss = {{"message", "loss"}};
  EXPECT_TRUE(close(run_op("CheckNumerics", {doubles({3})}, loss), doubles({3})));
  expect_refusal("loss: the element at position 1 is inf", "CheckNumerics",
                 {floats({2}, {1, INFINITY})}, loss);
  EXPECT_TRUE(close(run_op("InTopKV2", {floats({4, 2}, {1, 1, 2, 1, 3, NAN, 1, 2}),
                                        numbers({1, 1, 0, 2}), number(1)}),
                    Tensor::vector<bool>({true, false, false, false})));
  EXPECT_EQ(printed("BroadcastArgs", {numbers({3, 1}), numbers({2, 1, 4})}), "[2,3,4]");
}

}  // namespace
}  // namespace hansa::test
