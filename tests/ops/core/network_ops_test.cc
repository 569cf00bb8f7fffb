// Products, convolution, pooling, softmax and random numbers.
#include <cmath>

#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using ::testing::HasSubstr;

Tensor image() { return floats({1, 3, 3, 1}, {1, 2, 3, 4, 5, 6, 7, 8, 9}); }

TEST(MatMul, MultipliesFloatsAndIntegers) {
  EXPECT_EQ(to_string(run_op("MatMul", {floats({1, 2}, {1, 2}), floats({2, 2}, {3, 4, 5, 6})})),
            "[[13,16]]");
  EXPECT_EQ(to_string(run_op("MatMul", {ints({2, 1}, {1, 2}), ints({2, 2}, {3, 4, 5, 6})},
                             {{"transpose_a", true}, {"transpose_b", true}})),
            "[[11,17]]");
  EXPECT_EQ(to_string(run_op("MatMul", {floats({1, 0}, {}), floats({0, 2}, {})})), "[[0,0]]");
  EXPECT_THAT(message_of([] {
                run_op("MatMul", {floats({1, 2}, {1, 2}), floats({1, 2}, {1, 2})});
              }),
              HasSubstr("has 2 columns, but the second has 1 rows"));
}

TEST(BiasAdd, NeedsOneValuePerChannel) {
  const Tensor x = floats({2, 2}, {1, 2, 3, 4});
  EXPECT_EQ(to_string(run_op("BiasAdd", {x, floats({2}, {10, 20})})), "[[11,22],[13,24]]");
  EXPECT_EQ(to_string(run_op("BiasAddGrad", {x})), "[4,6]");
  EXPECT_THROW(run_op("BiasAdd", {x, floats({1}, {1})}), ValueError);
}

TEST(Conv2D, PadsMoreAtTheEndAsTensorFlowDoes) {
  const std::vector<Tensor> inputs = {image(), floats({2, 2, 1, 1}, {1, 0, 0, 10})};
  const auto with = [](Extent strides, Padding padding) {
    return [=](Inputs in) { return convolve(in[0], in[1], strides, padding); };
  };
  EXPECT_TRUE(
      close(run(with({1, 1}, Padding::kValid), inputs), floats({1, 2, 2, 1}, {51, 62, 84, 95})));
  EXPECT_TRUE(
      close(run(with({2, 2}, Padding::kSame), inputs), floats({1, 2, 2, 1}, {51, 3, 7, 9})));
  const Attrs dilated = {{"strides", std::vector<int64_t>{1, 1, 1, 1}},
                         {"dilations", std::vector<int64_t>{1, 2, 2, 1}},
                         {"padding", "VALID"}};
  EXPECT_TRUE(close(run_op("Conv2D", inputs, dilated), floats({1, 1, 1, 1}, {91})));
  EXPECT_THAT(message_of([&] {
                run(with({1, 1}, Padding::kSame), {image(), floats({1, 1, 2, 1}, {1, 2})});
              }),
              HasSubstr("the images have 1 channels"));
  EXPECT_THROW(run(with({0, 1}, Padding::kSame), inputs), ValueError);
}

TEST(Conv2D, SplitsChannelsIntoGroups) {
  const BuildOne conv = [](Inputs in) {
    return relu(convolve(in[0], in[1], {1, 1}, Padding::kSame));
  };
  const Tensor pixel = floats({1, 1, 1, 4}, {1, 2, 3, 4});
  EXPECT_EQ(to_string(run(conv, {pixel, floats({1, 1, 2, 2}, {1, 10, 100, 1000})})),
            "[[[[201,4030]]]]");
  EXPECT_THAT(message_of([&] {
                run(conv, {pixel, floats({1, 1, 2, 1}, {1, 2})});
              }),
              HasSubstr("do not split into the 2 groups"));
  Random random(1);
  expect_gradients(conv, {random_tensor(random, {2, 3, 3, 4}, -1, 1, DType::kFloat64),
                          random_tensor(random, {2, 2, 2, 6}, -1, 1, DType::kFloat64)});
}

TEST(BiasAdd, TakesChannelsFirstAfterAConvolution) {
  const BuildOne biased = [](Inputs in) {
    return in[0].graph().apply("BiasAdd", {convolve(in[0], in[1], {1, 1}, Padding::kValid), in[2]},
                               {{"data_format", "NCHW"}});
  };
  const std::vector<Tensor> inputs = {floats({1, 2, 1, 1}, {1, 2}), floats({1, 1, 1, 2}, {1, 2}),
                                      floats({2}, {10, 20})};
  EXPECT_EQ(to_string(run(biased, inputs)), "[[[[11,12]],[[22,24]]]]");
  expect_gradients(biased, inputs);
}

TEST(MaxPool, IgnoresPadding) {
  const Tensor pooled = run(
      [](Inputs in) {
        return max_pool(-in[0], {2, 2}, {2, 2}, Padding::kSame);
      },
      {image()});
  EXPECT_TRUE(close(pooled, floats({1, 2, 2, 1}, {-1, -3, -7, -9})));
}

TEST(Softmax, IsStableForLargeLogits) {
  const Tensor logits = floats({2, 2}, {1000, 1000, 0, std::log(3.0F)});
  EXPECT_TRUE(close(run_op("Softmax", {logits}), floats({2, 2}, {0.5F, 0.5F, 0.25F, 0.75F})));
  EXPECT_TRUE(close(run_op("SparseSoftmaxCrossEntropyWithLogits", {logits, ints({2}, {1, 0})}),
                    floats({2}, {std::log(2.0F), std::log(4.0F)})));
}

TEST(Softmax, RefusesALabelOutOfRange) {
  for (const int32_t label : {-1, 2}) {
    EXPECT_THAT(message_of<ExecutionError>([&] {
                  run_op("SparseSoftmaxCrossEntropyWithLogits",
                         {floats({1, 2}, {0, 0}), ints({1}, {label})});
                }),
                HasSubstr(fmt::format("the label {} in row 0 is outside [0, 2)", label)));
  }
}

TEST(RandomUniform, IsUniformAndDiffersFromNodeToNode) {
  const std::vector<Tensor> stats = run_all(
      [](Inputs in) {
        const Symbol a = random_uniform(in[0]);
        const Symbol b = random_uniform(in[0]);
        return std::vector{reduce_min(a, {0}), reduce_max(a, {0}), reduce_mean(a, {0}),
                           reduce_mean(a * b, {0})};
      },
      {ints({1}, {20'000})});
  EXPECT_GE(stats[0].item<float>(), 0);
  EXPECT_LT(stats[1].item<float>(), 1);
  EXPECT_NEAR(stats[2].item<float>(), 0.5, 0.01);
  // It would be a third if the two were the same.
  EXPECT_NEAR(stats[3].item<float>(), 0.25, 0.01);
}

}  // namespace
}  // namespace hansa::test
