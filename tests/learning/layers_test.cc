// The layers beyond dense and conv2d.
#include <cmath>

#include "hansa/hansa.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using namespace learning;
using ::testing::HasSubstr;
using ::testing::StartsWith;

/// Values that Keras can be given too: element i of tensor n is sin(1.7 i + n) * 0.8.
Tensor wave(const Shape& shape, size_t number) {
  Tensor tensor(DType::kFloat32, shape);
  for (size_t i = 0; i < tensor.size(); ++i) {
    tensor.mutable_data<float>()[i] = static_cast<float>(
        0.8 * std::sin(1.7 * static_cast<double>(i) + static_cast<double>(number)));
  }
  return tensor;
}

/// The batch, then the layer's weights.
std::vector<Tensor> waves_for(const LayerPtr& layer, const Shape& batch) {
  std::vector<Tensor> inputs = {wave(batch, 0)};
  for (const WeightSpec& spec : layer->weights(batch.slice(1)))
    inputs.push_back(wave(spec.shape, inputs.size()));
  return inputs;
}

/// A layer knows every size but that of the batch.
void reveal_shapes(Inputs in, const std::vector<Tensor>& inputs) {
  in[0].refine_shape(inputs[0].shape().with_dim(0, kUnknown));
  for (size_t index = 1; index < in.size(); ++index) in[index].refine_shape(inputs[index].shape());
}

BuildOne applying(const LayerPtr& layer, const std::vector<Tensor>& inputs, bool training = true) {
  return [=](Inputs in) {
    reveal_shapes(in, inputs);
    return layer->apply(in[0], std::span(in).subspan(1), training);
  };
}

/// `keras` is what the same layer of Keras 3 gives in training.
void expect_layer(const LayerPtr& layer, const Shape& batch, const Tensor& keras) {
  SCOPED_TRACE(layer->kind());
  const std::vector<Tensor> inputs = waves_for(layer, batch);
  EXPECT_TRUE(close(run(applying(layer, inputs), inputs), keras, 2e-5));
  expect_gradients(applying(layer, inputs), inputs);
}

TEST(Layers, PoolAndConvolveAsKerasDoes) {
  expect_layer(average_pool2d({.padding = Padding::kSame}), {1, 3, 3, 2},
               floats({1, 2, 2, 2}, {-0.019251, -0.031109, -0.186914, 0.259795, 0.011198, 0.100169,
                                     0.703418, -0.468510}));
  expect_layer(global_average_pool2d(), {2, 2, 3, 2},
               floats({2, 2}, {-0.075138, 0.065859, 0.055109, 0.068539}));
  expect_layer(global_average_pool1d(), {2, 3, 2},
               floats({2, 2}, {0.063619, 0.230490, -0.213896, -0.098772}));
  expect_layer(
      depthwise_conv2d({.depth_multiplier = 2, .activation = Activation::kTanh}), {1, 3, 4, 2},
      floats({1, 1, 2, 4},
             {0.484063, -0.801844, -0.902744, 0.746091, 0.599476, 0.288100, 0.281416, 0.360888}));
  expect_layer(activation(Activation::kSigmoid), {2, 2},
               floats({2, 2}, {0.500000, 0.688546, 0.449069, 0.322862}));
  expect_layer(rescaling(3, -1), {2, 2},
               floats({2, 2}, {-1.000000, 1.379996, -1.613299, -3.221955}));
  expect_layer(reshape_to({2, 1}), {2, 1, 2},
               floats({2, 2, 1}, {0.000000, 0.793332, -0.204433, -0.740652}));
}

TEST(Layers, NormalizeAsKerasDoes) {
  expect_layer(layer_norm(), {2, 2, 3},
               floats({2, 2, 3}, {0.421191, 0.049200, 0.088794, -0.210175, -0.254912, -1.302341,
                                  0.214327, -0.645529, -1.692025, 1.491132, -0.866072, -0.739174}));
  expect_layer(group_norm(2), {2, 1, 2, 4},
               floats({2, 1, 2, 4}, {-0.293708, -0.041886, -1.768626, 0.762651, 0.589835, -0.217328,
                                     -0.384476, 0.579177, 1.225099, -0.533648, 0.094827, 0.510689,
                                     1.442181, -0.929865, 0.108804, 0.379996}));
  expect_layer(batch_norm(), {2, 3, 2},
               floats({2, 3, 2}, {0.827032, 0.015197, 0.556061, -0.910638, 1.350981, -0.078077,
                                  0.084898, -0.762079, 1.738071, -0.272056, -0.192415, -0.535561}));
}

TEST(Layers, AddBranchesAsKerasDoes) {
  expect_layer(residual({dense(2, Activation::kTanh), dense(3)}), {2, 3},
               floats({2, 3}, {-0.984879, 0.526295, 0.849259, -1.802924, -0.184761, 1.850535}));
  expect_layer(residual({dense(2, Activation::kTanh)}, {dense(2)}), {2, 3},
               floats({2, 2}, {-0.511334, -0.165046, -0.427326, -0.637481}));
}

TEST(Layers, RecurAsKerasDoes) {
  expect_layer(lstm({.units = 2}), {2, 4, 3},
               floats({2, 2}, {-0.254570, -0.006373, -0.250763, -0.257244}));
  expect_layer(lstm({.units = 2, .return_sequences = true, .use_bias = false}), {2, 3, 1},
               floats({2, 3, 2}, {0.000000, 0.000000, 0.118609, -0.014917, 0.070463, -0.021760,
                                  -0.126960, 0.008782, 0.019765, 0.020867, 0.112073, -0.008985}));
  expect_layer(gru({.units = 2, .return_sequences = true}), {2, 3, 3},
               floats({2, 3, 2}, {-0.201937, 0.021370, -0.419136, -0.388637, -0.348614, -0.755779,
                                  0.106580, -0.409670, 0.206310, -0.341538, 0.041525, -0.179756}));
  expect_layer(gru({.units = 3, .use_bias = false}), {2, 4, 2},
               floats({2, 3}, {0.079376, -0.036192, -0.037290, 0.370326, -0.050237, 0.024286}));
}

TEST(Layers, AttendAsKerasDoes) {
  expect_layer(attention({.num_heads = 2, .key_dim = 3}), {2, 3, 2},
               floats({2, 3, 2}, {0.477150, -0.337864, 0.562586, -0.278126, 0.527258, -0.310881,
                                  0.361913, -0.346305, 0.437510, -0.368247, 0.382491, -0.351443}));
  expect_layer(
      attention({.num_heads = 3, .key_dim = 2, .use_causal_mask = true, .use_bias = false}),
      {2, 3, 2},
      floats({2, 3, 2}, {-0.092542, 0.135329, 0.045704, 0.001349, -0.058234, 0.041263, 0.249936,
                         -0.020108, -0.029481, -0.020481, 0.111580, 0.006964}));
}

TEST(Embedding, LooksUpWholeNumbersOnly) {
  const Tensor table = floats({3, 2}, {1, 2, 3, 4, 5, 6});
  const auto look_up = [](const Tensor& ids) -> BuildOne {
    return [=](Inputs in) {
      in[0].refine_shape({3, 2});
      return embedding(3, 2)->apply(in[0].graph().constant(ids), in, true);
    };
  };
  const BuildOne valid = look_up(floats({1, 3}, {2, 0, 1.9999999F}));
  EXPECT_EQ(to_string(run(valid, {table})), "[[[5,6],[1,2],[5,6]]]");
  expect_gradients(valid, {table});
  EXPECT_THAT(message_of<Error>([&] { run(look_up(floats({1}, {0.5})), {table}); }),
              HasSubstr("put a rescaling layer before it"));
  EXPECT_THROW(run(look_up(floats({1}, {3})), {table}), Error);
}

TEST(Lstm, RunsOnlyItsFirstStepsAndRefusesWhatItLacks) {
  Random random(5);
  const auto run_for = [&, x = random_tensor(random, {3, 2, 1}), w = random_tensor(random, {3, 8})](
                           int64_t length, const Attrs& attrs) {
    const Tensor state = Tensor::zeros(DType::kFloat32, {2, 2});
    const Tensor peephole = Tensor::zeros(DType::kFloat32, {2});
    return run_op("BlockLSTMV2",
                  {Tensor::scalar(length), x, state, state, w, peephole, peephole, peephole,
                   Tensor::zeros(DType::kFloat32, {8})},
                  attrs)
        .to_vector<float>();
  };
  std::vector<float> first_two = run_for(3, {});
  std::fill(first_two.begin() + 8, first_two.end(), 0.0F);
  EXPECT_EQ(run_for(2, {}), first_two);
  EXPECT_THAT(message_of<Error>([&] { run_for(4, {}); }), HasSubstr("from 0 to the 3 steps"));
  EXPECT_THAT(message_of<Error>([&] {
                run_for(3, {{"use_peephole", true}});
              }),
              HasSubstr("not supported"));
}

TEST(Layers, StartAsKerasDoes) {
  const Model model = sequential_classifier(
      {2}, {embedding(50, 8), attention({.num_heads = 4, .key_dim = 25}), batch_norm(),
            lstm({.units = 2, .return_sequences = true}), gru({.units = 40})});
  const Value all = Runtime({.seed = 1}).run(local_computation(model.initial_weights));
  const Value& weights = all["trainable"];
  const auto largest = [&](std::string_view name) {
    return std::ranges::max(weights[name].tensor().values<float>());
  };
  EXPECT_NEAR(largest("embedding.embeddings"), 0.049, 0.001);
  EXPECT_NEAR(largest("attention.key.kernel"), std::sqrt(6.0 / (8 + 100)), 0.005);
  EXPECT_EQ(largest("batch_norm.gamma"), 1);
  EXPECT_EQ(all["non_trainable"]["batch_norm.moving_variance"].tensor().values<float>()[0], 1);
  EXPECT_EQ(to_string(weights["lstm.bias"].tensor()), "[0,0,1,1,0,0,0,0]");
  const Tensor& kernel = weights["lstm.recurrent_kernel"].tensor();
  EXPECT_TRUE(close(run_op("MatMul", {kernel, kernel}, {{"transpose_b", true}}),
                    floats({2, 2}, {1, 0, 0, 1})));
}

TEST(Layers, DrawRecurrentKernelsUniformlyAmongTheOrthonormal) {
  for (const int64_t units : {1, 2, 16, 128, 301}) {
    const Model model = sequential_classifier({2, 1}, {gru({.units = units})});
    const Value all = Runtime({.seed = 2}).run(local_computation(model.initial_weights));
    const Tensor& kernel = all["trainable"]["gru.recurrent_kernel"].tensor();
    Tensor identity = Tensor::zeros(DType::kFloat32, {units, units});
    for (int64_t i = 0; i < units; ++i) identity.mutable_data<float>()[i * units + i] = 1;
    EXPECT_TRUE(close(run_op("MatMul", {kernel, kernel}, {{"transpose_b", true}}), identity));
    if (units < 128) continue;
    // Each element is then all but normal.
    std::array<double, 5> moments{};
    for (const float x : kernel.values<float>()) {
      for (const int power : {1, 3, 4})
        moments[power] +=
            std::pow(x * std::sqrt(3 * units), power) / static_cast<double>(kernel.size());
    }
    EXPECT_NEAR(moments[1], 0, 0.02);
    EXPECT_NEAR(moments[3], 0, 0.06);
    EXPECT_NEAR(moments[4], 3, 0.1);
  }
}

TEST(Layers, SayWhyTheyDoNotFit) {
  const auto fault = [](const LayerPtr& layer) {
    return message_of([&] { output_shape({4, 4, 3}, {layer}); });
  };
  EXPECT_THAT(fault(lstm({.units = 2})), StartsWith("layers[0] (lstm): it needs sequences"));
  EXPECT_THAT(fault(group_norm(2)), HasSubstr("2 groups do not divide its 3 channels"));
  EXPECT_THAT(fault(reshape_to({5, 5})), HasSubstr("must have the 48 elements"));
  EXPECT_THAT(fault(residual({dense(1)})), HasSubstr("[4,4,1], which cannot be added"));
  EXPECT_THAT(fault(residual({dense(1)}, {gru({.units = 1})})),
              StartsWith("layers[0] (residual): shortcut[0] (gru): "));
  EXPECT_EQ(output_shape({5000, 1}, {gru({.units = 2})}), Shape{2});
  EXPECT_THROW(batch_norm(2), ValueError);
  EXPECT_THROW(layer_norm(0), ValueError);
  LayerPtr nested = dense(1);
  for (int depth = 0; depth < 8; ++depth) nested = residual({nested});
  EXPECT_THROW(residual({nested}), ValueError);
}

TEST(BatchNorm, UsesItsMovingStatisticsOutsideTraining) {
  const std::vector<Tensor> inputs = {floats({2, 1}, {1, 5}), floats({1}, {3}), floats({1}, {10}),
                                      floats({1}, {1}), floats({1}, {15})};
  EXPECT_TRUE(
      close(run(applying(batch_norm(0.9, 1), inputs, false), inputs), floats({2, 1}, {10, 13})));
}

TEST(BatchNorm, HasItsStatisticsAveragedWithoutTheOptimizers) {
  const Model model = sequential_classifier({1}, {residual({batch_norm(0.5)}), dense(2)});
  const auto client = [&](const std::vector<std::vector<float>>& batches) {
    std::vector<Value> elements;
    for (const std::vector<float>& x : batches) {
      elements.push_back(Value::tuple(
          {floats({std::ssize(x), 1}, x), Tensor::zeros(DType::kInt32, {std::ssize(x)})}));
    }
    return Value::sequence(elements, model.batch);
  };
  const LearningProcess process = build_weighted_fed_avg(model, adam(), sgd(0.1, 0.9));
  Runtime runtime({.seed = 1});
  // The first client's mean goes 0, 1.5, 5.75 and its variance 1, 2.5, 1.25. The second's end at 1.
  const Value clients = Value::clients({client({{1, 5}, {}, {10}}), client({{1, 3}})});
  const Value state =
      runtime.run(process.next, Value::tuple({runtime.run(process.initialize), clients}))["state"];
  const auto weight = [&](const std::string& name) {
    return state["global_model_weights"][name == "beta" ? "trainable" : "non_trainable"]
                ["residual.batch_norm." + name]
                    .tensor()
                    .item<float>();
  };
  EXPECT_NEAR(weight("moving_mean"), (3 * 5.75 + 2 * 1) / 5, 1e-5);
  EXPECT_NEAR(weight("moving_variance"), (3 * 1.25 + 2 * 1) / 5, 1e-5);
  EXPECT_NE(weight("beta"), 0);
  EXPECT_THAT(to_string(process.initialize.type().result().member()["finalizer"]),
              ::testing::Not(HasSubstr("moving")));
}

}  // namespace
}  // namespace hansa::test
