// The losses and the weights of an experiment's file.
#include <cmath>

#include "hansa/program/training.h"
#include "hansa/types/type_parser.h"
#include "tests/support/files.h"
#include "tests/support/messages.h"

namespace hansa::program {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Overrides = std::vector<std::string>;

/// Of eight patients, the two with a dose above 6 are ill. A round is one step on all of them.
class LabelSettingsTest : public testing::Test {
 protected:
  LabelSettingsTest() {
    std::string csv = "ward,dose,ill,flag,grade,days,share,even\n";
    for (int dose = 1; dose <= 8; ++dose) {
      csv += fmt::format("{},{},{},{},{},{},{},{}\n", dose % 2, dose, dose > 6 ? "yes" : "no",
                         dose > 6 ? 1 : 0, dose % 3, dose - 2.5, dose > 6 ? 3 : 0.5, 1 - dose % 2);
    }
    test::write_file(folder_ / "a.csv", csv);
    test::write_file(folder_ / "a.toml", R"(rounds = 1
model = { loss = "binary_cross_entropy", layers = [{ kind = "dense", units = 1 }] }
train = { batch_size = "full", client_optimizer.learning_rate = 1.0 }
[data]
format = "csv"
path = "a.csv"
test_path = "a.csv"
client_column = "ward"
label_column = "ill"
features = ["dose"]
)");
  }

  Experiment read(const Overrides& overrides) const {
    return read_experiment(folder_ / "a.toml", overrides);
  }

  struct Outcome {
    Metrics metrics;
    double kernel;
    double bias;
  };
  /// From weights of zero.
  Outcome first_round(const Overrides& overrides) const {
    Training training(read(overrides), 1);
    training.set_weights(Value::structure({{"dense.kernel", Tensor::zeros(DType::kFloat32, {1, 1})},
                                           {"dense.bias", Tensor::zeros(DType::kFloat32, {1})}}));
    return {training.run_round().metrics,
            training.weights()["dense.kernel"].tensor().values<float>()[0],
            training.weights()["dense.bias"].tensor().values<float>()[0]};
  }

  std::string refusal(const Overrides& overrides) const {
    return test::message_of([&] { Training(read(overrides), 1); });
  }

  std::string model_file(const char* batch) const {
    write_model_file(folder_ / "m.hansa",
                     learning::sequential_model(parse_type(batch), {learning::dense(1)},
                                                learning::Loss::kBinaryCrossEntropy));
    return fmt::format("model={{path='{}'}}", (folder_ / "m.hansa").string());
  }

  const test::ScratchFolder folder_;
};

TEST_F(LabelSettingsTest, BinaryCrossEntropyTakesYesAndNo) {
  const Outcome got = first_round({"evaluate.metrics=['auroc','recall']"});
  EXPECT_NEAR(*got.metrics["train_loss"], std::log(2), 1e-6);
  EXPECT_EQ(got.metrics["train_accuracy"], 0.75);
  EXPECT_NEAR(got.bias, (2 - 6) * 0.5 / 8, 1e-6);
  EXPECT_NEAR(got.kernel, (15 - 21) * 0.5 / 8, 1e-6);
  // That step ranks the doses the wrong way round.
  EXPECT_EQ(got.metrics["test_auroc"], 0);
  EXPECT_EQ(got.metrics["test_recall"], 0);
  EXPECT_EQ(first_round({"data.label_column=flag"}).kernel, got.kernel);
}

TEST_F(LabelSettingsTest, LossesOfNumbers) {
  const auto loss = [&](Overrides overrides) {
    overrides.emplace_back("data.label_column=days");
    return *first_round(overrides).metrics["train_loss"];
  };
  // The errors' sizes are 0.5 and 1.5 twice, and 2.5 to 5.5.
  EXPECT_NEAR(loss({"model.loss=mean_absolute_error"}), 20.0 / 8, 1e-6);
  EXPECT_NEAR(loss({"model.loss=huber"}), (0.25 + 2 + 14) / 8, 1e-6);
  EXPECT_NEAR(loss({"model.loss=huber", "model.huber_delta=2"}), (0.25 + 2.25 + 24) / 8, 1e-6);
}

TEST_F(LabelSettingsTest, ClassWeightsApplyToTrainingAlone) {
  const Outcome got = first_round({"train.class_weight=[0.5,3]"});
  EXPECT_NEAR(*got.metrics["train_loss"], std::log(2) * (6 * 0.5 + 2 * 3) / 8, 1e-6);
  EXPECT_NEAR(got.bias, (2 * 3 - 6 * 0.5) * 0.5 / 8, 1e-6);
  EXPECT_NEAR(got.kernel, (15 * 3 - 21 * 0.5) * 0.5 / 8, 1e-6);
  double plain = 0;
  for (int dose = 1; dose <= 8; ++dose)
    plain += std::log1p(std::exp((dose > 6 ? -1 : 1) * (got.kernel * dose + got.bias))) / 8;
  EXPECT_NEAR(*got.metrics["test_loss"], plain, 1e-5);
}

TEST_F(LabelSettingsTest, BalancedGivesEachClassTheSameTotal) {
  const Outcome got = first_round({"train.class_weight=balanced"});
  EXPECT_NEAR(got.bias, 0, 1e-6);
  EXPECT_NEAR(got.kernel, (15 * 2 - 21 * 2.0 / 3) * 0.5 / 8, 1e-6);
}

TEST_F(LabelSettingsTest, AWeightColumnAppliesToEvaluationTooAndMultipliesClassWeights) {
  // Its weights are 0.5 and 3, by the class.
  const Outcome got = first_round({"data.weight_column=share"});
  EXPECT_NEAR(got.kernel, (15 * 3 - 21 * 0.5) * 0.5 / 8, 1e-6);
  double weighted = 0;
  for (int dose = 1; dose <= 8; ++dose) {
    const double logit = got.kernel * dose + got.bias;
    weighted += dose > 6 ? 3 * std::log1p(std::exp(-logit)) : 0.5 * std::log1p(std::exp(logit));
  }
  EXPECT_NEAR(*got.metrics["test_loss"], weighted / 8, 1e-5);
  EXPECT_NEAR(first_round({"data.weight_column=share", "train.class_weight=[4,2]"}).kernel,
              (15 * 6 - 21 * 2) * 0.5 / 8, 1e-6);
}

TEST_F(LabelSettingsTest, AModelFileThatTakesWeightsGetsThoseOfClasses) {
  Overrides overrides = {model_file("<x=float32[?,1],y=float32[?],w=float32[?]>"),
                         "train.class_weight=[0.5,3]", "data.label_column=flag"};
  EXPECT_NEAR(first_round(overrides).kernel, (15 * 3 - 21 * 0.5) * 0.5 / 8, 1e-6);
  overrides[1] = "train.class_weight=balanced";
  EXPECT_NEAR(first_round(overrides).kernel, (15 * 2 - 21 * 2.0 / 3) * 0.5 / 8, 1e-6);
  overrides[2] = "data.label_column=days";
  EXPECT_THAT(refusal(overrides), HasSubstr("client '0': y must be a class from 0 to 1"));
}

TEST_F(LabelSettingsTest, APrivateRunTakesAListOfWeights) {
  const Outcome got =
      first_round({"train.class_weight=[0.5,3]", "data.classes=['no','yes']", "evaluate.every=0",
                   "privacy={clip_norm=100.0,noise_multiplier=1e-5,delta=1e-5,seed=1}"});
  EXPECT_NEAR(got.kernel, (15 * 3 - 21 * 0.5) * 0.5 / 8, 0.01);
}

TEST_F(LabelSettingsTest, SeveralLabelsMustBeFromZeroToOne) {
  Overrides overrides = {"data.label_column=['flag','grade']", "model.layers[0].units=2"};
  EXPECT_THAT(refusal(overrides), AllOf(HasSubstr("client '0'"), HasSubstr("from 0 to 1")));
  overrides[0] = "data.label_column=['flag','even']";
  overrides.insert(overrides.end(), {"evaluate.metrics=['auroc']", "train.class_weight=[1,2]"});
  EXPECT_THAT(refusal(overrides), HasSubstr("one class for each example"));
  overrides.pop_back();
  // By the signs of the kernel, one label's area is 0 or 1, and the other's 3/8 or 5/8.
  const double area = *Training(read(overrides), 1).run_round().metrics["test_auroc"];
  EXPECT_THAT(area * 16, testing::AnyOf(3, 5, 11, 13));
}

TEST_F(LabelSettingsTest, ARunThatSetsNoNewKeyResolvesToNone) {
  const Experiment experiment = read({"model.loss=huber", "data.label_column=days"});
  const Setting resolved = experiment.settings.resolved();
  EXPECT_EQ(resolved["train"].find("class_weight"), nullptr);
  EXPECT_EQ(resolved["model"].find("huber_delta"), nullptr);
}

TEST_F(LabelSettingsTest, RefusesBeforeTraining) {
  const std::string list = "train.class_weight=[1,2]";
  const std::string balanced = "train.class_weight=balanced";
  EXPECT_THAT(refusal({"data.label_column=grade"}),
              AllOf(HasSubstr("a.toml:2"), HasSubstr("two classes, but the data has 3")));
  EXPECT_THAT(refusal({"model.layers[0].units=2"}), HasSubstr("must give 1 logit"));
  EXPECT_THAT(refusal({"model.huber_delta=2"}), HasSubstr("it is for loss = \"huber\""));
  EXPECT_THAT(refusal({"model.loss=huber", "model.huber_delta=0"}), HasSubstr("above 0"));
  EXPECT_THAT(refusal({"model.loss=huber", "evaluate.metrics=['f1']"}), HasSubstr("a regression"));
  EXPECT_THAT(refusal({"train.class_weight=[1,2,3]"}), HasSubstr("each of the 2 classes"));
  EXPECT_THAT(refusal({"train.class_weight=[1,-2]"}), HasSubstr("0 or more"));
  EXPECT_THAT(refusal({"train.class_weight=[]"}), HasSubstr("no class has a weight"));
  EXPECT_THAT(refusal({"train.class_weight=even"}), HasSubstr("expected \"balanced\""));
  EXPECT_THAT(refusal({list, "model.loss=huber"}), HasSubstr("data.weight_column"));
  EXPECT_THAT(refusal({list, "train.algorithm=fed_eval"}), HasSubstr("fed_eval has none"));
  EXPECT_THAT(refusal({balanced, "sites={}"}), AllOf(HasSubstr("[sites]"), HasSubstr("a list")));
  EXPECT_THAT(refusal({balanced, "privacy={clip_norm=1.0,noise_multiplier=1.0,delta=1e-5}"}),
              AllOf(HasSubstr("with no noise"), HasSubstr("a list")));
  EXPECT_THAT(
      refusal({list, "data.label_column=flag", model_file("<x=float32[?,1],y=float32[?]>")}),
      HasSubstr("the model takes no weights"));
}

}  // namespace
}  // namespace hansa::program
