#include "hansa/learning/losses.h"

#include <cmath>

#include "hansa/hansa.h"
#include "hansa/learning/class_weights.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using namespace learning;
using ::testing::AllOf;
using ::testing::HasSubstr;
using Numbers = std::vector<float>;

struct Step {
  double loss;
  double reported_loss;
  double metric;
  /// Of the bias, so the sum over the examples of each output's.
  Numbers gradient;
};

/// For a model of one dense layer, whose outputs are made its inputs.
Step step_of(const Model& model, const std::vector<Tensor>& batch, bool training = true) {
  const int64_t width = model.weights.leaves()[1].shape()[0];
  Numbers identity(width * width);
  for (int64_t index = 0; index < width; ++index) identity[index * (width + 1)] = 1;
  const Value weights = unflatten(
      std::vector{Tensor::of({width, width}, identity), Tensor::zeros(DType::kFloat32, {width})},
      model.weights);
  const Computation step = local_computation(
      Type::tuple({model.weights, model.batch}), [&](const Symbols& all, const Symbols& examples) {
        const BatchOutput output =
            model.forward(all, model.initial_totals(all.leaves()[0].graph()), examples, training);
        return Symbols::tuple({output.loss, model.finalize(output.totals),
                               gradients(output.loss, all["trainable"])[1]});
      });
  const Value made = Runtime().run(step, Value::tuple({weights, unflatten(batch, model.batch)}));
  return {made[0].item<float>(), made[1][0].item<double>(), made[1][1].item<double>(),
          made[2].tensor().to_vector<float>()};
}

Model model_of(const char* batch, Loss loss, LossOptions options = {}) {
  const Type type = parse_type(batch);
  return sequential_model(type, {dense(type["x"].shape()[-1])}, loss, options);
}

Tensor numbers(const Shape& shape, const Numbers& values) { return Tensor::of(shape, values); }
double logistic(double z) { return 1 / (1 + std::exp(-z)); }

TEST(Losses, BinaryCrossEntropyFollowsItsFormula) {
  const Step step = step_of(model_of("<x=float32[?,1],y=int32[?]>", Loss::kBinaryCrossEntropy),
                            {numbers({3, 1}, {2, -1, 0}), ints({3}, {1, 1, 0})});
  EXPECT_NEAR(step.loss, -std::log(logistic(2) * logistic(-1) * 0.5) / 3, 1e-6);
  EXPECT_DOUBLE_EQ(step.metric, 2.0 / 3);
  EXPECT_NEAR(step.gradient[0], (logistic(2) - 1 + logistic(-1) - 1 + 0.5) / 3, 1e-6);
}

TEST(Losses, BinaryCrossEntropyAveragesLabelsAndTakesHugeLogits) {
  const Model model = model_of("<x=float32[?,2],y=float32[?,2]>", Loss::kBinaryCrossEntropy);
  const Step step =
      step_of(model, {numbers({2, 2}, {1000, -1000, 1000, 0}), numbers({2, 2}, {1, 0, 0, 0.25})});
  EXPECT_NEAR(step.loss, (1000 + std::log(2)) / 4, 1e-4);
  EXPECT_DOUBLE_EQ(step.metric, 0.75);
  EXPECT_EQ(step.gradient, (Numbers{0.25, 0.0625}));
  const auto with_label_2 = [&] {
    step_of(model, {numbers({1, 2}, {0, 0}), numbers({1, 2}, {0, 2})});
  };
  EXPECT_THAT(message_of<ExecutionError>(with_label_2), HasSubstr("labels from 0 to 1"));
}

TEST(Losses, ThoseOfNumbersFollowTheirFormulas) {
  // The errors are 0.5 and -3, and 0 and 2.
  const auto step = [](Loss loss, LossOptions options = {}) {
    return step_of(model_of("<x=float32[?,2],y=float32[?,2]>", loss, options),
                   {numbers({2, 2}, {1.5, 0, 4, 2}), numbers({2, 2}, {1, 3, 4, 0})});
  };
  EXPECT_EQ(step(Loss::kMeanSquaredError).loss, 13.25 / 4);
  EXPECT_EQ(step(Loss::kMeanAbsoluteError).loss, 5.5 / 4);
  EXPECT_EQ(step(Loss::kMeanAbsoluteError).gradient, (Numbers{0.25, 0}));
  EXPECT_EQ(step(Loss::kHuber).loss, (0.125 + 2.5 + 1.5) / 4);
  EXPECT_EQ(step(Loss::kHuber).gradient, (Numbers{0.125, 0}));
  const Step wide = step(Loss::kHuber, {.huber_delta = 2.5});
  EXPECT_EQ(wide.loss, (0.125 + 4.375 + 2) / 4);
  EXPECT_EQ(wide.gradient, (Numbers{0.125, -0.125}));
  EXPECT_EQ(wide.metric, 5.5 / 4);
  EXPECT_THROW(step(Loss::kHuber, {.huber_delta = 0}), ValueError);
}

TEST(Losses, AWeightMultipliesItsExamplesLossAndNoOtherMetric) {
  // A vector of targets against a column of outputs must not broadcast.
  const Step step =
      step_of(model_of("<w=float32[?],x=float32[?,1],y=float32[?]>", Loss::kMeanSquaredError),
              {numbers({3}, {3, 0.5, 0}), numbers({3, 1}, {1, 2, 3}), numbers({3}, {0, 4, 0})});
  EXPECT_NEAR(step.loss, (3 * 1 + 0.5 * 4) / 3, 1e-6);
  EXPECT_NEAR(step.reported_loss, step.loss, 1e-6);
  EXPECT_NEAR(step.gradient[0], (3 * 2 - 0.5 * 4) / 3, 1e-6);
  EXPECT_EQ(step.metric, 2);
}

TEST(Losses, AWeightCoversEachLabelOfItsSequence) {
  const Step step =
      step_of(model_of("<x=float32[?,2,2],y=int32[?,2],w=float32[?]>", Loss::kSoftmaxCrossEntropy),
              {numbers({2, 2, 2}, Numbers(8)), ints({2, 2}, {0, 1, 1, -1}), numbers({2}, {2, 5})});
  EXPECT_NEAR(step.loss, (2 + 2 + 5) * std::log(2) / 3, 1e-6);
}

TEST(ClassWeights, MultiplyTheExamplesOwnInTrainingAlone) {
  const Model plain =
      model_of("<x=float32[?,2],y=int32[?],w=float32[?]>", Loss::kSoftmaxCrossEntropy);
  const std::vector<Tensor> batch = {numbers({2, 2}, {0, 1, 0, 1}), ints({2}, {0, 1}),
                                     numbers({2}, {2, 3})};
  const double wrong = -std::log(logistic(-1));
  const double right = -std::log(logistic(1));
  const Model both = with_class_weights(plain, plain.batch, {0.5, 4});
  EXPECT_NEAR(step_of(both, batch).loss, (wrong + 12 * right) / 2, 1e-6);
  EXPECT_NEAR(step_of(both, batch, false).loss, (2 * wrong + 3 * right) / 2, 1e-6);
  const Model alone =
      with_class_weights(plain, parse_type("<x=float32[?,2],y=int32[?]>"), {0.5, 4});
  EXPECT_NEAR(step_of(alone, {batch[0], batch[1]}).loss, (0.5 * wrong + 4 * right) / 2, 1e-6);
  EXPECT_NEAR(step_of(alone, {batch[0], batch[1]}, false).loss, (wrong + right) / 2, 1e-6);
}

TEST(Losses, NameTheFieldAndBothShapes) {
  const auto fault = [](const char* batch, Loss loss) {
    return message_of([&] { model_of(batch, loss); });
  };
  EXPECT_THAT(
      fault("<x=float32[?,2],y=int32[?]>", Loss::kBinaryCrossEntropy),
      AllOf(HasSubstr("1 logit per example"), HasSubstr("y is int32[?]"), HasSubstr("[2]")));
  EXPECT_THAT(fault("<x=float32[?,2,3],y=float32[?,3,2]>", Loss::kHuber),
              AllOf(HasSubstr("y is float32[?,3,2]"), HasSubstr("[2,3]")));
  EXPECT_THAT(fault("<x=float32[?,2],y=int32[?,1]>", Loss::kSoftmaxCrossEntropy),
              HasSubstr("give y the shape [?]"));
  EXPECT_THAT(fault("<x=float32[?,2],y=float32[?,2],w=float32[?,2]>", Loss::kHuber),
              HasSubstr("w must be float32[?]"));
}

}  // namespace
}  // namespace hansa::test
