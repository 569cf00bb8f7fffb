// Layers, models and optimizers.
#include <cmath>

#include "hansa/hansa.h"
#include "hansa/learning/local_passes.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using namespace learning;
using ::testing::HasSubstr;
using ::testing::StartsWith;

TEST(Model, HasKerasNamesAndTheSizesOfMcMahansCnn) {
  const Conv2dOptions conv{.filters = 32, .kernel_size = {5, 5}, .padding = Padding::kSame};
  Conv2dOptions wider = conv;
  wider.filters = 64;
  const Model model = sequential_classifier(
      {28, 28, 1},
      {conv2d(conv), max_pool2d(), conv2d(wider), max_pool2d(), flatten(), dense(512), dense(10)});
  int64_t parameters = 0;
  for (const Type& leaf : model.weights.leaves()) parameters += leaf.shape().elements();
  EXPECT_EQ(parameters, 1'663'370);
  EXPECT_EQ(to_string(model.weights["trainable"]["conv2d_1.kernel"]), "float32[5,5,32,64]");
  EXPECT_EQ(to_string(model.weights["trainable"]["dense.kernel"]), "float32[3136,512]");
  EXPECT_EQ(to_string(model.batch), "<x=float32[?,28,28,1],y=int32[?]>");
}

TEST(Model, NamesTheLayerThatDoesNotFit) {
  const auto fault = [](std::vector<LayerPtr> layers) {
    return message_of([&] { sequential_classifier({4, 4, 1}, layers); });
  };
  EXPECT_THAT(fault({flatten(), conv2d({.filters = 2})}),
              StartsWith("layers[1] (conv2d): it needs images"));
  EXPECT_THAT(
      fault({max_pool2d(), conv2d({.filters = 2})}),
      StartsWith("layers[1] (conv2d): its kernel_size of 3x3 is larger than its 2x2 input"));
  EXPECT_THAT(fault({dense(10)}), StartsWith("layers[0] (dense): the last layer must give one "
                                             "logit per class, but gives the shape [4,4,10]"));
  EXPECT_THAT(fault({flatten()}), HasSubstr("nothing to train"));
  EXPECT_THROW(dense(0), ValueError);
  EXPECT_THROW(dropout(1), ValueError);
}

TEST(Model, StartsGlorotUniformWithZeroBiases) {
  const Model model = sequential_classifier({3, 3, 40}, {conv2d({.filters = 60}), flatten()});
  const Value weights =
      Runtime({.seed = 1}).run(local_computation(model.initial_weights))["trainable"];
  const auto [low, high] = std::ranges::minmax(weights["conv2d.kernel"].tensor().values<float>());
  const double limit = std::sqrt(6.0 / (9 * 40 + 9 * 60));
  EXPECT_NEAR(low, -limit, limit / 500);
  EXPECT_NEAR(high, limit, limit / 500);
  EXPECT_TRUE(identical(weights["conv2d.bias"].tensor(), Tensor::zeros(DType::kFloat32, {60})));
}

TEST(Model, HasGradientsThatAgreeWithFiniteDifferences) {
  const Model model = sequential_classifier(
      {5, 5, 1}, {conv2d({.filters = 2, .kernel_size = {2, 2}, .activation = Activation::kTanh}),
                  dense(3, Activation::kSigmoid), dropout(0.3), flatten(),
                  dense(3, Activation::kLinear, false)});
  Random random(2);
  const Tensor images = random_tensor(random, {2, 5, 5, 1});
  std::vector<Tensor> weights;
  for (const Type& leaf : model.weights.leaves())
    weights.push_back(random_tensor(random, leaf.shape(), -0.5, 0.5));
  expect_gradients(
      [&](Inputs in) {
        const Symbols batch = {{"x", in[0].graph().constant(images)},
                               {"y", in[0].graph().constant(ints({2}, {2, 0}))}};
        for (size_t index = 0; index < in.size(); ++index)
          in[index].refine_shape(weights[index].shape());
        return model
            .forward(Symbols::from_leaves(in, model.weights), model.initial_totals(in[0].graph()),
                     batch, true)
            .loss;
      },
      weights);
}

TEST(Dropout, ZeroesAndRescalesOnlyInTraining) {
  const Tensor ones = Tensor::full(DType::kFloat32, {100, 100}, 1);
  const auto dropped = [&](bool training) {
    return run([&](Inputs in) { return dropout(0.2)->apply(in[0], {}, training); }, {ones});
  };
  EXPECT_TRUE(identical(dropped(false), ones));
  const std::vector<float> values = dropped(true).to_vector<float>();
  const int64_t zeros = std::ranges::count(values, 0.0F);
  EXPECT_NEAR(zeros, 2000, 150);
  EXPECT_EQ(std::ranges::count(values, 1.25F), 10'000 - zeros);
}

/// One weight, from 1, after steps with these gradients.
double after(const Optimizer& optimizer, const std::vector<double>& grads) {
  const auto steps = [&](Inputs in) {
    OptimizerStep now{optimizer.initial_state(in[0].graph(), DType::kFloat64), in[0]};
    for (const double grad : grads)
      now = optimizer.next(now.state, now.weights, scalar_like(in[0], grad));
    return now.weights.symbol();
  };
  return run(steps, {Tensor::scalar(1.0)}).item<double>();
}

// Hyperparameters are kept as float32, so those here are exact in it.
TEST(Optimizers, FollowTheirFormulas) {
  const std::vector<double> grads = {2, -1, 0.5};
  EXPECT_NEAR(after(sgd(0.125), grads), 1 - 0.125 * 1.5, 1e-12);
  EXPECT_NEAR(after(sgd(0.125, 0.5), grads), 1 - 0.125 * (2 + 0 + 0.5), 1e-12);
  EXPECT_NEAR(after(with_gradient_clipping(sgd(0.125), 0.75), grads), 1 - 0.125 * 0.5, 1e-12);
  EXPECT_NEAR(after(with_weight_decay(sgd(0.5), 0.5), {2, -1}), -0.25 * 0.75 + 0.5, 1e-12);
  double weight = 1;
  double mean = 0;
  double variance = 0;
  for (int step = 1; step <= 3; ++step) {
    const double grad = grads[step - 1];
    mean = 0.75 * mean + 0.25 * grad;
    variance = 0.875 * variance + 0.125 * grad * grad;
    weight -= 0.5 * std::sqrt(1 - std::pow(0.875, step)) / (1 - std::pow(0.75, step)) * mean /
              (std::sqrt(variance) + 0.25);
  }
  EXPECT_NEAR(after(adam({0.5, 0.75, 0.875, 0.25}), grads), weight, 1e-12);
}

TEST(Model, ScoresSequencesWithoutTheirPadding) {
  const Model model = sequential_model(parse_type("<x=int32[?,3],y=int32[?,3]>"),
                                       {embedding(4, 2), dense(4)}, Loss::kSoftmaxCrossEntropy);
  Runtime runtime({.seed = 1});
  const Value weights = runtime.run(local_computation(model.initial_weights));
  const auto totals = [&](const Tensor& x, const Tensor& y) {
    const Value batches = Value::sequence({Value::tuple({x, y})}, model.batch);
    return runtime.run(evaluation_pass(model), Value::tuple({weights, batches}));
  };
  const Value whole = totals(ints({1, 3}, {0, 1, 2}), ints({1, 3}, {1, 2, 3}));
  const Value padded =
      totals(ints({2, 3}, {0, 1, 3, 2, 0, 0}), ints({2, 3}, {1, 2, -1, 3, -1, -1}));
  EXPECT_EQ(padded["examples"].item<int64_t>(), 3);
  EXPECT_NEAR(padded["loss"].item<double>(), whole["loss"].item<double>(), 1e-6);
  EXPECT_EQ(padded["accuracy"].item<double>(), whole["accuracy"].item<double>());
}

TEST(Model, ScoresARegression) {
  const Type batch = parse_type("<x=float32[?,1],y=float32[?]>");
  const Model model = sequential_model(batch, {dense(1)}, Loss::kMeanSquaredError);
  const Computation evaluate = build_evaluation(model);
  const Value argument =
      value_from_json("[[[[[2]],[1]],[]], [[[[[1],[2]],[0,6]]]]]", *evaluate.type().parameter());
  EXPECT_EQ(to_string(Runtime().run(evaluate, argument)),
            "<loss=5,mean_absolute_error=2,examples=2>");
  EXPECT_THAT(message_of([&] { sequential_model(batch, {dense(2)}, Loss::kMeanSquaredError); }),
              HasSubstr("must give 1 number per example"));
}

TEST(Optimizers, RefuseSettingsOutOfRange) {
  EXPECT_THAT(message_of([] { sgd(-1); }), StartsWith("learning_rate must be"));
  EXPECT_THAT(message_of([] { sgd(1e39); }), StartsWith("learning_rate must be"));
  EXPECT_THAT(message_of([] { sgd(0.1, 1); }), StartsWith("momentum must be"));
  EXPECT_THAT(message_of([] { adam({.beta_2 = std::nan("")}); }), StartsWith("beta_2 must be"));
}

}  // namespace
}  // namespace hansa::test
