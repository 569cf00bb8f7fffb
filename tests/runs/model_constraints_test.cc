#include "hansa/program/model_file.h"
#include "hansa/program/training.h"
#include "tests/runs/runs.h"

namespace hansa::program {
namespace {

using ModelConstraintsTest = RunsTest;

TEST_F(ModelConstraintsTest, TheKeptFileOfVersion2TrainsWithinThem) {
  // From Keras: Flatten and Dense(4) with a NonNeg kernel on float32[?,8,8], all weights 0.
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

}  // namespace
}  // namespace hansa::program
