#include "hansa/program/model_file.h"
#include "hansa/program/training.h"
#include "tests/run/runs.h"

namespace hansa::program {
namespace {

using ModelConstraintsTest = RunsTest;

TEST_F(ModelConstraintsTest, TheKeptFileOfVersion2TrainsWithinThem) {
  // From Keras: Flatten and Dense(4) with a NonNeg kernel on float32[?,8,8], all weights 0.
  // Its loss ignores the class -1.
  const std::string kept = HANSA_SAMPLES "/keras_2.hansa";
  EXPECT_EQ(read_file(kept).at(8), 2);
  write_model_file(folder_ / "again.hansa", read_model_file(kept).model);
  for (const std::string& path : {kept, (folder_ / "again.hansa").string()}) {
    Training training(read_experiment(file_, {fmt::format("model={{path='{}'}}", path),
                                              "train.server_optimizer.learning_rate=2"}));
    while (!training.is_finished()) training.run_round();
    EXPECT_GT(training.evaluate().metrics["test_accuracy"], 0.95);
    const Tensor kernel = training.weights()["sequential/dense/kernel"].tensor();
    EXPECT_EQ(std::ranges::min(kernel.values<float>()), 0);
  }
}

TEST_F(ModelConstraintsTest, AFileCarriesTheUnreachedWeightsAndTheIgnoredLabel) {
  learning::Model model = read_model_file(HANSA_SAMPLES "/keras_2.hansa").model;
  EXPECT_EQ(model.unreached(), std::set<std::string>());
  EXPECT_EQ(model.ignored_label, -1);
  std::set<std::string> names = {"sequential/dense/bias"};
  model.unreached = [&] { return names; };
  model.ignored_label.reset();
  write_model_file(folder_ / "held.hansa", model);
  const learning::Model read = read_model_file(folder_ / "held.hansa").model;
  EXPECT_EQ(read.unreached(), names);
  EXPECT_EQ(read.ignored_label, std::nullopt);
  EXPECT_EQ(read.weight_names, model.weight_names);
}

}  // namespace
}  // namespace hansa::program
