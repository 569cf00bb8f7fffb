#include "hansa/program/saved_model.h"
#include "hansa/program/sweep.h"
#include "hansa/report/results.h"
#include "tests/run/runs.h"

namespace hansa::program {
namespace {

class DivergenceTest : public RunsTest {
 protected:
  /// A regression on six clients, and on one more if `extra` has its rows.
  void write_table(const std::string& extra = "") {
    std::string csv = "owner,x,label\n" + extra;
    for (int row = 0; row < 120; ++row)
      csv += fmt::format("c{},{},{}\n", row % 6, row % 7 - 3, 1e5 * (row % 7));
    write_file(folder_ / "table.csv", csv);
    file_ = folder_ / "table.toml";
    write_file(file_, R"(rounds = 6
data = { format = "csv", path = "table.csv", client_column = "owner" }
model = { layers = [{ kind = "dense", units = 1 }], loss = "mean_squared_error" }
)");
  }
};

TEST_F(DivergenceTest, ADivergedRunFailsAndReplacesNothingEvenIfItIsResumed) {
  run();
  const std::string before = results();
  const std::string linear = "model.layers[1].activation=linear";
  for (const Overrides& overrides : std::vector<Overrides>{
           {"train.client_optimizer.learning_rate=1e38", "train.batch_size=1", linear},
           {"train.client_optimizer.learning_rate=1e30", "train.batch_size=99", linear},
           {"train.server_optimizer.learning_rate=1e30", "rounds=1", linear},
           {"train.server_optimizer.learning_rate=1e30", "rounds=1", linear, "evaluate.every=0"},
           {"train.server_optimizer.learning_rate=1e30", linear, "train.sampling=poisson",
            "privacy={clip_norm=1,noise_multiplier=1}", "checkpoint.every=1"}}) {
    SCOPED_TRACE(join(overrides));
    EXPECT_THAT(message_of<DivergedError>([&] { run(overrides); }), HasSubstr("diverged"));
    EXPECT_THROW(resume(overrides), DivergedError);
    EXPECT_TRUE(results() == before);
    EXPECT_THAT(read("run/metrics.partial.csv"), HasSubstr("\n1,"));
  }
}

TEST_F(DivergenceTest, NorDoesAnEarlierCheckpointOfItFinish) {
  const Overrides overrides = {"train.server_optimizer.learning_rate=1e30", "checkpoint.every=1",
                               "model.layers[1].activation=linear"};
  EXPECT_THROW(run(overrides), DivergedError);
  EXPECT_THROW(resume(overrides + Overrides{"rounds=4"}), DivergedError);
  EXPECT_FALSE(fs::exists(folder_ / "run/model.safetensors"));
}

TEST_F(DivergenceTest, APrivateRunWithNoTestDataIsJudgedByItsNoisedModel) {
  write_table();
  const Overrides noise = {"privacy={clip_norm=1000,noise_multiplier=1,seed=1}"};
  EXPECT_EQ(run(noise), RunEnd::kFinished);
  for (const auto& [rate, cause] : {std::pair{"1e30", "above 1e19"}, {"3e38", "was not finite"}}) {
    const Overrides fast = {std::string("train.server_optimizer.learning_rate=") + rate};
    EXPECT_THAT(message_of<DivergedError>([&] { run(noise + fast); }), HasSubstr(cause));
  }
}

TEST_F(DivergenceTest, ALossMayBeLargeButMayNotExplode) {
  write_table();
  EXPECT_EQ(run(), RunEnd::kFinished);
  EXPECT_THAT(message_of<DivergedError>([&] { run({"train.client_optimizer.learning_rate=2"}); }),
              HasSubstr("the loss grew from"));
}

TEST_F(DivergenceTest, NorMayItExplodeWithinTheFirstRound) {
  write_table();
  EXPECT_THAT(message_of<DivergedError>([&] {
                run({"train.server_optimizer.learning_rate=1e9", "rounds=1"});
              }),
              HasSubstr("the loss grew from"));
  EXPECT_THAT(message_of<DivergedError>([&] {
                run({"train.client_optimizer.learning_rate=2", "train.batch_size=2", "rounds=1"});
              }),
              HasSubstr("the loss grew from"));
}

TEST_F(DivergenceTest, OneRoundMayOvershoot) {
  write_table();
  EXPECT_EQ(run({"train.server_optimizer.learning_rate=1e6", "rounds=1"}), RunEnd::kFinished);
}

TEST_F(DivergenceTest, ItDoesNotStandInTheWayOfTheFinishedRun) {
  write_table();
  run();
  const std::string before = results();
  EXPECT_THROW(run({"train.client_optimizer.learning_rate=2", "checkpoint.every=1"}),
               DivergedError);
  EXPECT_EQ(report::read_results({folder_ / "run"}).back().name, "run (diverged)");
  fs::remove(folder_ / "run/model.safetensors");
  resume();
  EXPECT_TRUE(results() == before);
  EXPECT_TRUE(fs::exists(folder_ / "run.diverged-1/metrics.partial.csv"));
}

TEST_F(DivergenceTest, OneClientsBadValuesAreNoDivergenceAndItsIdIsOnlyText) {
  std::string rows;
  for (int row = 0; row < 20; ++row) rows += "\"x\x1b[31m\nround 9/9\",1e38,1\n";
  write_table(rows);
  for (int rounds = 2; rounds <= 8; ++rounds) {
    EXPECT_EQ(
        run({"train={clients_per_round=1,sampling='cyclic'}", fmt::format("rounds={}", rounds)}),
        RunEnd::kFinished);
  }
  EXPECT_THAT(warnings_.str(), HasSubstr(R"(client "x\x1b[31m\nround 9/9", given weight zero)"));
}

TEST_F(DivergenceTest, ASweepGoesOnPastOne) {
  write_table();
  EXPECT_THAT(message_of<DivergedError>([&] {
                run_sweep({file_, {}, {"train.client_optimizer.learning_rate=1e9,0.01"}},
                          {folder_ / "sweep", 1}, out_, warnings_);
              }),
              HasSubstr("1 of the sweep's 2 runs diverged"));
  EXPECT_THAT(out_.str(), HasSubstr("Wrote metrics.csv"));
  EXPECT_THAT(report::read_results({folder_ / "sweep"}),
              testing::ElementsAre(testing::Field(&report::Group::name, HasSubstr("(diverged)")),
                                   testing::Field(&report::Group::name, Not(HasSubstr("(")))));
}

TEST_F(DivergenceTest, NoPredictionIsNaN) {
  write_table();
  run();
  write_file(folder_ / "new.csv", "x\n1\n3e38\n");
  EXPECT_THAT(message_of([&] {
                predict_with_model({.source = folder_ / "run", .data = folder_ / "new.csv"}, false,
                                   warnings_);
              }),
              HasSubstr("output for example 2 is not finite"));
}

}  // namespace
}  // namespace hansa::program
