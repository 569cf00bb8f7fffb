// Average pooling, depthwise convolution, batch normalisation, losses and optimizers.
#include <cmath>

#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using ::testing::HasSubstr;

TEST(AvgPool, LeavesPaddingOutOfTheMean) {
  const auto pool = [](Inputs in) { return average_pool(in[0], {2, 2}, {2, 2}, Padding::kSame); };
  EXPECT_TRUE(close(run(pool, {floats({1, 3, 3, 1}, {1, 2, 3, 4, 5, 6, 7, 8, 9})}),
                    floats({1, 2, 2, 1}, {3, 4.5, 7.5, 9})));
  Random random(1);
  expect_gradients(
      [](Inputs in) {
        return average_pool(in[0], {3, 2}, {1, 2}, Padding::kSame);
      },
      {random_tensor(random, {2, 3, 3, 17})});
}

TEST(DepthwiseConv2d, IsAConvolutionWithADiagonalFilter) {
  Random random(2);
  for (const int64_t multiplier : {1, 3}) {
    const int64_t channels = multiplier == 1 ? 17 : 2;
    const Attrs attrs = {{"strides", std::vector<int64_t>{1, 2, 1, 1}},
                         {"dilations", std::vector<int64_t>{1, 1, 2, 1}},
                         {"padding", "SAME"}};
    const Tensor images = random_tensor(random, {2, 4, 3, channels});
    const Tensor filter = random_tensor(random, {3, 2, channels, multiplier});
    const int64_t outputs = channels * multiplier;
    Tensor full = Tensor::zeros(DType::kFloat32, {3, 2, channels, outputs});
    for (int64_t index = 0; index < 6 * outputs; ++index) {
      full.mutable_data<float>()[index / multiplier * outputs + index % outputs] =
          filter.data<float>()[index];
    }
    const auto conv = [&](Inputs in) {
      return in[0].graph().apply("DepthwiseConv2dNative", in, attrs);
    };
    EXPECT_TRUE(close(run(conv, {images, filter}), run_op("Conv2D", {images, full}, attrs)));
    expect_gradients(conv, {images, filter});
    EXPECT_THAT(message_of<Error>([&] {
                  run_op("DepthwiseConv2dNativeBackpropInput",
                         {ints({4}, {1, 9, 9, static_cast<int>(channels)}), filter, images}, attrs);
                }),
                HasSubstr("expected a gradient of the result's shape"));
  }
}

std::vector<Symbol> batch_norm(Inputs in, const Attrs& attrs) {
  const BuiltNode& node = in[0].graph().add("FusedBatchNormV3", in, attrs);
  return {in[0].graph().output(node, 0), in[0].graph().output(node, 1),
          in[0].graph().output(node, 2)};
}

TEST(FusedBatchNorm, NormalizesAndMovesItsAverages) {
  const auto one = [](float value) { return floats({1}, {value}); };
  const std::vector<Tensor> inputs = {floats({2, 1, 1, 1}, {1, 5}), one(3), one(10), one(1),
                                      one(11)};
  const auto with = [&](bool training) {
    const Attrs attrs = {
        {"epsilon", 5.0F}, {"exponential_avg_factor", 0.25F}, {"is_training", training}};
    return run_all([&](Inputs in) { return batch_norm(in, attrs); }, inputs);
  };
  const std::vector<Tensor> trained = with(true);
  EXPECT_TRUE(close(trained[0], floats({2, 1, 1, 1}, {8, 12})));
  EXPECT_TRUE(close(trained[1], one(1.5)));
  EXPECT_TRUE(close(trained[2], one(0.75 * 11 + 0.25 * 8)));
  const std::vector<Tensor> inferred = with(false);
  EXPECT_TRUE(close(inferred[0], floats({2, 1, 1, 1}, {10, 13})));
  EXPECT_TRUE(close(inferred[2], one(11)));
  EXPECT_THAT(message_of([&] {
                run_op("FusedBatchNorm", {inputs[0], floats({2}, {1, 1}), one(0), one(0), one(1)});
              }),
              HasSubstr("one value per channel"));
}

TEST(FusedBatchNorm, AgreesBetweenLayoutsAndWithFiniteDifferences) {
  Random random(3);
  const Tensor x = random_tensor(random, {2, 3, 6, 18});
  const Tensor variance = random_tensor(random, {18}, 1, 2);
  const std::vector inputs = {x, random_tensor(random, {18}), random_tensor(random, {18})};
  for (const bool training : {true, false}) {
    const auto in_format = [&](const char* format) -> BuildOne {
      return [&, first = format[1] == 'C', format](Inputs in) {
        const Symbol moments = in[0].graph().constant(variance);
        const Symbol y = batch_norm(
            {first ? transpose(in[0], {0, 3, 1, 2}) : in[0], in[1], in[2], moments, moments},
            {{"data_format", format}, {"is_training", training}})[0];
        return first ? transpose(y, {0, 2, 3, 1}) : y;
      };
    };
    EXPECT_TRUE(close(run(in_format("NCHW"), inputs), run(in_format("NHWC"), inputs)));
    expect_gradients(in_format("NHWC"), inputs);
    expect_gradients(in_format("NCHW"), inputs);
  }
}

TEST(Losses, HaveTheirValuesAndGradients) {
  EXPECT_EQ(run_op("L2Loss", {Tensor::full(DType::kFloat32, {3000}, 2)}).item<float>(), 6000);
  EXPECT_TRUE(close(run_op("SoftmaxCrossEntropyWithLogits",
                           {floats({2, 2}, {0, 0, 0, std::log(3.0F)}), floats({2}, {1, 0})}),
                    floats({2}, {std::log(2.0F), std::log(4.0F)})));
  Random random(4);
  const Tensor logits = random_tensor(random, {3, 2}, -1, 1, DType::kFloat64);
  expect_gradients([](Inputs in) { return in[0].graph().apply("L2Loss", in); }, {logits});
  expect_gradients(
      [](Inputs in) { return in[0].graph().apply("SoftmaxCrossEntropyWithLogits", in); },
      {logits, Tensor::of<double>({2}, {0.25, 0.75})});
}

/// The variables after one step. `rest` has the other inputs, in order.
/// Variables with equal first values are one variable.
std::vector<float> stepped(const std::string& op, const std::vector<float>& variables,
                           const std::vector<float>& rest, const Attrs& attrs = {}) {
  const auto build = [&](Inputs in) {
    const GraphBuilder& graph = in[0].graph();
    std::vector<Symbol> inputs;
    NodeOptions after;
    for (const float value : variables) {
      inputs.push_back(graph.apply("VarHandleOp", {},
                                   {{"dtype", DType::kFloat32},
                                    {"shape", Shape()},
                                    {"shared_name", std::to_string(value)}}));
      after.control_inputs.push_back(
          graph.add("AssignVariableOp", {inputs.back(), in[0] * value}).def.name);
    }
    for (const float value : rest) inputs.push_back(in[0] * value);
    after.control_inputs = {graph.add("ResourceApply" + op, inputs, attrs, after).def.name};
    inputs.resize(variables.size());
    for (Symbol& input : inputs)
      input =
          graph.output(graph.add("ReadVariableOp", {input}, {{"dtype", DType::kFloat32}}, after));
    return stack(inputs);
  };
  return run(build, {Tensor::scalar(1.0F)}).to_vector<float>();
}

auto are(const std::vector<float>& values) {
  return ::testing::Pointwise(::testing::FloatNear(1e-5), values);
}

TEST(ResourceApply, FollowsEachOptimizersFormula) {
  const Attrs nesterov = {{"use_nesterov", true}};
  EXPECT_THAT(stepped("Momentum", {10, 4}, {0.25, 2, 0.5}), are({9, 4}));
  EXPECT_THAT(stepped("Momentum", {10, 6}, {0.25, 2, 0.5}, nesterov), are({8.875, 5}));
  EXPECT_THAT(stepped("KerasMomentum", {10, 4}, {0.25, 2, 0.5}), are({11.5, 1.5}));
  EXPECT_THAT(stepped("KerasMomentum", {10, 4}, {0.25, 2, 0.5}, nesterov), are({10.25, 1.5}));
  const std::vector<float> adam = {0.5, 0.75, 1, 0.5, 0.5, 1, 2};
  EXPECT_THAT(stepped("Adam", {10, 6, 14}, adam), are({9, 4, 9}));
  EXPECT_THAT(stepped("Adam", {10, 6, 14}, adam, nesterov), are({9.25, 4, 9}));
  EXPECT_THAT(stepped("AdamWithAmsgrad", {10, 6, 14, 49}, adam), are({9.5, 4, 9, 49}));
  EXPECT_THAT(stepped("AdaMax", {10, 6, 14}, {0.5, 1, 0.5, 0.5, 1, 2}), are({9, 4, 7}));
  EXPECT_THAT(stepped("Adagrad", {10, 12}, {1, 2}), are({9.5, 16}));
  EXPECT_THAT(stepped("AdagradV2", {10, 9}, {1, 1, 2}, {{"update_slots", false}}), are({9.5, 9}));
  EXPECT_THAT(stepped("Adadelta", {10, 26, 3}, {1, 0.5, 1, 2}), are({9, 15, 2}));
  EXPECT_THAT(stepped("RMSProp", {10, 26, 3}, {1, 0.5, 0.5, 1, 2}), are({8, 15, 2}));
  EXPECT_THAT(stepped("CenteredRMSProp", {10, 4, 44, 3}, {1, 0.5, 0.5, 1, 2}), are({8, 3, 24, 2}));
}

TEST(ResourceApply, RefusesOneVariableInTwoRoles) {
  EXPECT_THAT(message_of<ExecutionError>([] {
                stepped("Momentum", {1, 1}, {1, 1, 1});
              }),
              HasSubstr("inputs 0 and 1 are the same variable"));
}

}  // namespace
}  // namespace hansa::test
