#include <gmock/gmock.h>

#include <algorithm>

#include "tests/cli/program.h"

namespace hansa::cli {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class BadInputTest : public ProgramTest {
 protected:
  /// The run fails with one line, both where there is no output folder and where there is one.
  void expect_refusal(const Arguments& overrides, const std::vector<std::string>& phrases) const {
    fs::remove_all(folder_ / "run");
    const Outcome outcome = train(overrides);
    EXPECT_EQ(outcome.exit_code, 1);
    EXPECT_EQ(std::count(outcome.errors.begin(), outcome.errors.end(), '\n'), 1) << outcome.errors;
    for (const std::string& phrase : phrases) EXPECT_THAT(outcome.errors, HasSubstr(phrase));
    EXPECT_FALSE(fs::exists(folder_ / "run"));

    write_earlier_run();
    EXPECT_EQ(train(overrides).exit_code, 1);
    expect_earlier_run();
    EXPECT_EQ(std::distance(fs::directory_iterator(folder_ / "run"), {}), 2);
  }

  void write_earlier_run() const {
    test::write_file(folder_ / "run/metrics.csv", "earlier metrics");
    test::write_file(folder_ / "run/model.safetensors", "earlier model");
  }
  void expect_earlier_run() const {
    EXPECT_EQ(read("run/metrics.csv"), "earlier metrics");
    EXPECT_EQ(read("run/model.safetensors"), "earlier model");
  }

  void edit_experiment(const std::string& from, const std::string& to) const {
    std::string text = read("quarters.toml");
    test::write_file(folder_ / "quarters.toml", text.replace(text.find(from), from.size(), to));
  }
};

TEST_F(BadInputTest, MissingExperiment) {
  fs::remove(folder_ / "quarters.toml");
  expect_refusal({}, {"quarters.toml", "No such file"});
}

TEST_F(BadInputTest, BrokenToml) {
  edit_experiment("\"idx\"", "idx");
  expect_refusal({}, {"quarters.toml:5:"});
}

TEST_F(BadInputTest, MisspeltKey) {
  expect_refusal({"train.bach_size=2"}, {"--set: train.bach_size", "did you mean 'batch_size'?"});
  edit_experiment("batch_size", "batch_sise");
  expect_refusal({}, {"quarters.toml:18: train.batch_sise", "did you mean 'batch_size'?"});
}

TEST_F(BadInputTest, MissingData) {
  expect_refusal({"data.path=nowhere"}, {"--set: data.path: nowhere", "No such file"});
  fs::remove(folder_ / "data/t10k-labels-idx1-ubyte");
  expect_refusal({}, {"quarters.toml:6: data.path", "t10k-labels-idx1-ubyte"});
}

TEST_F(BadInputTest, CutOffData) {
  fs::resize_file(folder_ / "data/t10k-images-idx3-ubyte", 1000);
  expect_refusal({}, {"data/t10k-images-idx3-ubyte", "cut off"});
}

TEST_F(BadInputTest, LayersThatDoNotFit) {
  expect_refusal({"model.layers[0]={kind='conv2d',filters=1,kernel_size=9}"},
                 {"--set: layers[0] (conv2d)"});
  expect_refusal({"model.layers[0]={kind='max_pool2d'}"},
                 {"quarters.toml:13: layers[2]", "flatten"});
  edit_experiment(R"("dense", units = 16, activation = "relu")", R"("max_pool2d")");
  expect_refusal({}, {"quarters.toml:12: layers[1] (max_pool2d)"});
}

TEST_F(BadInputTest, ModelPastTheLimit) {
  expect_refusal({"model.layers[1].units=1000000000"}, {"layers[1] (dense)", "limit"});
}

TEST_F(BadInputTest, ModelPastTheMemory) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer needs more address space than the limit";
#endif
  const Outcome outcome =
      hansa({"train", "quarters.toml", "--threads=1", "--set", "model.layers[1].units=10000000"},
            "ulimit -v 2000000");
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.errors, testing::ContainsRegex("layers.1..units = 10000000: .* 2.8 GB"));

  const auto errors = [&](const char* train) {
    return hansa({"train", "quarters.toml", "--threads=1", "--set", train}, "ulimit -v 2000000")
        .errors;
  };
  EXPECT_THAT(errors("train={batch_size=100000000,local_steps=1}"),
              testing::ContainsRegex("train.batch_size = 100000000: .* 26.0 GB"));
  EXPECT_THAT(errors("train={algorithm='kmeans',clusters=10000000}"),
              testing::ContainsRegex("train.clusters = 10000000: .* 2.6 GB"));
  EXPECT_THAT(hansa({"train", "quarters.toml", "--threads=1", "--set=model.layers[1].units=100000",
                     "--set=train={batch_size=50000,local_steps=1}"},
                    "ulimit -v 2000000")
                  .errors,
              testing::ContainsRegex(
                  "units = 100000, with train.batch_size = 50000: .*float32.50000,100000"));
}

TEST_F(BadInputTest, ControlCharactersDoNotReachTheTerminal) {
  expect_refusal({"train.algorithm=\x1b[2J"}, {R"(unknown value '\x1b[2J')"});
}

TEST_F(BadInputTest, LabelOutOfRange) {
  expect_refusal({"model.layers[2].units=3"}, {"train-labels-idx1-ubyte", "label 3 of example 3"});
  std::string labels = read("data/t10k-labels-idx1-ubyte");
  labels.back() = '\xFF';
  test::write_file(folder_ / "data/t10k-labels-idx1-ubyte", labels);
  expect_refusal({}, {"t10k-labels-idx1-ubyte", "label 255 of example 60", "4 classes"});
}

TEST_F(BadInputTest, CohortLargerThanThePopulation) {
  expect_refusal({"data.partition.clients=5"},
                 {"quarters.toml:17: train.clients_per_round", "cohort of 6", "population of 5"});
}

TEST_F(BadInputTest, NoRoomForTheModel) {
  ASSERT_EQ(train().exit_code, 0);
  const std::string earlier = read("run/model.safetensors") + read("run/metrics.csv");
  // Files may have 32 KiB, which is enough for all but the weights.
  const Outcome outcome =
      hansa({"train", "quarters.toml", "--out", "run", "--set", "model.layers[1].units=512"},
            "ulimit -f 64");
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.errors, HasSubstr("round-000005.ckpt.partial: cannot write"));
  EXPECT_TRUE(read("run/model.safetensors") + read("run/metrics.csv") == earlier);
  EXPECT_TRUE(fs::is_empty(folder_ / "run/run.partial/checkpoints"));
  EXPECT_THAT(read("run/metrics.partial.csv"), HasSubstr("\n5,"));
}

}  // namespace
}  // namespace hansa::cli
