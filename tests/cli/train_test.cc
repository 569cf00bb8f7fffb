#include <gmock/gmock.h>

#include "tests/cli/program.h"

namespace hansa::cli {
namespace {

using testing::_;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Ne;
using testing::Not;
using TrainTest = ProgramTest;

TEST_F(TrainTest, LearnsAndWritesBothFiles) {
  const Outcome outcome = train();
  ASSERT_EQ(outcome.exit_code, 0) << outcome.errors;
  EXPECT_EQ(outcome.errors, "");
  EXPECT_THAT(outcome.out, testing::ContainsRegex("round 2/5 .* left\n"));
  EXPECT_THAT(outcome.out, Not(HasSubstr("\r")));

  auto rows = metrics();
  const size_t columns = rows.at(0).size();
  for (auto& row : rows) {
    EXPECT_EQ(row.size(), columns);
    row.resize(6);
  }
  ASSERT_THAT(
      rows,
      ElementsAre(ElementsAre("round", "seconds", "train_loss", "train_accuracy", "test_loss",
                              "test_accuracy"),
                  ElementsAre("1", _, _, _, "", ""), ElementsAre("2", _, _, _, Ne(""), Ne("")),
                  ElementsAre("3", _, _, _, "", ""), ElementsAre("4", _, _, _, Ne(""), Ne("")),
                  ElementsAre("5", _, _, _, Ne(""), Ne(""))));
  EXPECT_LT(std::stod(rows[5][2]), std::stod(rows[1][2]));
  EXPECT_GT(std::stod(rows[5][5]), 0.9);
  EXPECT_THAT(
      read("run/model.safetensors"),
      HasSubstr(R"("dense.kernel":{"data_offsets":[64,4160],"dtype":"F32","shape":[64,16]})"));
}

TEST_F(TrainTest, ResultsAreTheSameAtOneTwoAndSevenThreads) {
  test::write_quarters(folder_ / "data", 203, 2100);
  const std::string layers =
      "model.layers=[{kind='conv2d',filters=8,kernel_size=3,activation='relu'},"
      "{kind='max_pool2d'},{kind='dropout',rate=0.25},{kind='flatten'},"
      "{kind='dense',units=4}]";
  const Arguments common = {"data.partition.clients=23", "train.clients_per_round=19"};
  for (const Arguments& variant :
       std::vector<Arguments>{{},
                              {"data.partition.kind=shards", "train.local_epochs=2",
                               "train.client_optimizer.momentum=0.5",
                               "train.server_optimizer={kind='adam'}", layers}}) {
    Arguments overrides = common;
    overrides.insert(overrides.end(), variant.begin(), variant.end());
    const auto results = [&](const std::string& threads) {
      const Outcome outcome = train(overrides, threads);
      EXPECT_EQ(outcome.exit_code, 0) << outcome.errors;
      EXPECT_THAT(outcome.out, HasSubstr("on " + threads + " thread"));
      auto rows = metrics();
      for (auto& row : rows) row.erase(row.begin() + 1);
      return std::pair(rows, read("run/model.safetensors"));
    };
    const auto expected = results("1");
    EXPECT_TRUE(results("2") == expected);
    EXPECT_TRUE(results("7") == expected);
  }
}

TEST_F(TrainTest, AFinishedRunMovesTheOneBeforeAside) {
  ASSERT_EQ(train().exit_code, 0);
  const std::string first = read("run/model.safetensors");
  const Outcome second = train({"rounds=2"});
  EXPECT_EQ(second.exit_code, 0);
  EXPECT_THAT(second.out, HasSubstr("Moved the earlier results to run.earlier-1\n"));
  EXPECT_EQ(metrics().size(), 3U);
  EXPECT_TRUE(read("run.earlier-1/model.safetensors") == first);
}

TEST_F(TrainTest, NoCommandWritesOverAnInputOrAnothersFile) {
  ASSERT_EQ(train().exit_code, 0);
  test::write_file(folder_ / "run/report.html", "mine");
  test::write_file(folder_ / "run/trace.json", "mine");
  test::write_file(folder_ / "graph.pbtxt", "node { name: 'a' op: 'NoOp' }");
  const std::string labels = "data/train-labels-idx1-ubyte";
  for (const auto& [arguments, file] : std::vector<std::pair<Arguments, std::string>>{
           {{"predict", "run", "--data", "data", "--out", labels}, labels},
           {{"evaluate", "run", "--per-client", labels}, labels},
           {{"evaluate", "quarters.toml", "--model", "run", "--per-client", "quarters.toml"},
            "quarters.toml"},
           {{"report", "run", "--out", "run/metrics.csv"}, "run/metrics.csv"},
           {{"report", "run"}, "run/report.html"},
           {{"sweep", "quarters.toml", "--seeds", "1", "--out", "run"}, "run/report.html"},
           {{"train", "quarters.toml", "--out", "run", "--profile"}, "run/trace.json"},
           {{"run", "graph.pbtxt", "--out", "graph.pbtxt"}, "graph.pbtxt"},
           {{"graph", "prune", "graph.pbtxt", "--keep", "a", "--out", "./graph.pbtxt"},
            "graph.pbtxt"}}) {
    const std::string before = read(file);
    const Outcome outcome = hansa(arguments);
    EXPECT_EQ(outcome.exit_code, 1) << file;
    EXPECT_THAT(outcome.errors, testing::ContainsRegex("write over|replace it"));
    EXPECT_TRUE(read(file) == before) << file;
  }
  for (int time = 0; time < 2; ++time)
    EXPECT_EQ(hansa({"predict", "run", "--data", "data", "--out", "run/new.csv"}).exit_code, 0);
}

TEST_F(TrainTest, ASweepInWhichARunDivergesFailsButHasItsReport) {
  const Outcome outcome = hansa({"sweep", "quarters.toml", "--out", "sweep", "--grid",
                                 "train.server_optimizer.learning_rate=1,1e30"});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.errors, HasSubstr("1 of the sweep's 2 runs diverged"));
  EXPECT_THAT(read("sweep/report.html"), HasSubstr("learning_rate=1"));
}

TEST_F(TrainTest, PathsStartFromWhereTheyWereWritten) {
  const std::string elsewhere = "mkdir -p elsewhere && cd elsewhere";
  EXPECT_EQ(hansa({"train", "../quarters.toml"}, elsewhere).exit_code, 0);
  EXPECT_TRUE(std::filesystem::exists(folder_ / "elsewhere/out/quarters/model.safetensors"));
  EXPECT_EQ(hansa({"train", "--set", "data.path=../data", "../quarters.toml"}, elsewhere).exit_code,
            0);
}

TEST_F(TrainTest, ReportsUpdatesThatAreNotFinite) {
  const Outcome clients =
      train({"train.client_optimizer.learning_rate=1e38", "train.batch_size=1",
             "model.layers[1].activation=linear", "train.clients_per_round=10"});
  EXPECT_EQ(clients.exit_code, 1);
  EXPECT_THAT(clients.errors, HasSubstr("round 1: non-finite update from clients 0, 1, 2, 3,"));

  const Outcome server =
      train({"train.server_optimizer.learning_rate=3e38",
             "train.client_optimizer.learning_rate=1000", "train.batch_size=99"});
  EXPECT_EQ(server.exit_code, 1);
  EXPECT_THAT(server.errors, HasSubstr("round 1: non-finite server update"));
}

TEST_F(TrainTest, AProfileIsPrintedAndKeptAsATrace) {
  const Outcome outcome = hansa({"train", "quarters.toml", "--out", "run", "--profile"});
  EXPECT_THAT(outcome.out, HasSubstr("MatMul"));
  EXPECT_THAT(read("run/trace.json"), HasSubstr("traceEvents"));
}

TEST_F(TrainTest, TheDemosExperimentRuns) {
  const std::string file = HANSA_EXAMPLES "/fashion_mnist.toml";
  const Outcome outcome = hansa({"train", file, "--set", "data.path=data", "--set", "rounds=2"});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.errors;
}

}  // namespace
}  // namespace hansa::cli
