#include <cmath>

#include "hansa/program/saved_model.h"
#include "hansa/report/report.h"
#include "hansa/report/statistics.h"
#include "tests/run/runs.h"

namespace hansa::program {
namespace {

using testing::AllOf;

class BestModelTest : public RunsTest {
 protected:
  RunRecord record(const char* name = "run") const {
    return read_run_record(folder_ / name).value();
  }
  std::vector<double> column(const std::string& name, const char* folder = "run") const {
    return report::read_results({folder_ / folder}).at(0).runs.at(0).columns.at(name);
  }
  /// Of the same training without a choice.
  std::string model_after(int64_t rounds, const Overrides& settings) {
    run(settings + Overrides{fmt::format("rounds={}", rounds), "evaluate={}"}, {.folder = "plain"});
    return read("plain/model.safetensors");
  }
  std::string refusal(const Overrides& settings) {
    std::string message = message_of([&] { run(settings); });
    EXPECT_FALSE(fs::exists(folder_ / "run"));
    return message;
  }

  /// Clients with one class each make the loss jump about.
  const Overrides bumpy_ = {"rounds=20",
                            "data.partition={kind='shards',clients=10,shards_per_client=1}",
                            "data.validation_clients=3",
                            "train.clients_per_round=1",
                            "evaluate.every=1",
                            "evaluate.best=validation_loss"};
  const Overrides private_ = {"train.sampling=poisson",
                              "privacy={clip_norm=1,noise_multiplier=1,seed=4}"};
};

TEST_F(BestModelTest, TheModelIsThatOfTheBestRoundAndAllSaySo) {
  for (const auto& [best, name, sign] : std::vector<std::tuple<std::string, std::string, int>>{
           {"validation_loss", "validation_loss", 1},
           {"validation_accuracy", "validation_accuracy", -1},
           {"{column='validation_loss',goal='highest'}", "validation_loss", -1}}) {
    SCOPED_TRACE(best);
    run(bumpy_ + Overrides{"evaluate.best=" + best});
    const std::vector<double> values = column(name);
    const auto found =
        sign > 0 ? std::ranges::min_element(values) : std::ranges::max_element(values);
    const int64_t round = found - values.begin() + 1;
    ASSERT_LT(round, 20);
    EXPECT_EQ(values.size(), 20U);
    EXPECT_EQ(record().best.value().round, round);
    EXPECT_THAT(out_.str(), HasSubstr(fmt::format("Kept the model of round {},", round)));
    EXPECT_TRUE(read("run/model.safetensors") == model_after(round, bumpy_));
    EXPECT_NEAR(*evaluate_model({folder_ / "run"}, false, warnings_).metrics[name], *found, 1e-6);

    const report::Group group = report::read_results({folder_ / "run"}).at(0);
    EXPECT_EQ(report::final_value(group, "test_loss")->spread.mean, column("test_loss")[round - 1]);
    EXPECT_EQ(report::client_spread(group, "validation")->round, round);
  }
  EXPECT_NO_THROW(
      predict_with_model({.source = folder_ / "run", .data = folder_ / "data"}, false, warnings_));
}

TEST_F(BestModelTest, PatienceCountsEvaluationsAndThenTheRunHasFinished) {
  const Overrides settings =
      bumpy_ + Overrides{"rounds=90", "evaluate.every=2", "evaluate.patience=3"};
  EXPECT_EQ(run(settings), RunEnd::kFinished);
  const int64_t last = record().best.value().round + 6;
  EXPECT_EQ(std::ssize(column("round")), last);
  EXPECT_THAT(out_.str(), HasSubstr(fmt::format("Stopped early after round {} of 90", last)));

  const auto before = files();
  for (const char* rounds : {"rounds=90", "rounds=200"}) {
    resume(settings + Overrides{rounds});
    EXPECT_THAT(out_.str(), AllOf(HasSubstr("already finished"), HasSubstr("Stopped early")));
    EXPECT_TRUE(files() == before);
  }
  const std::string whole = results();
  for (const char* name : {"run/model.safetensors", "run/run.json"}) {
    fs::remove(folder_ / name);
    resume(settings);
    EXPECT_TRUE(results() == whole);
    EXPECT_EQ(record().stopped_after, last);
  }
}

TEST_F(BestModelTest, StoppingOrExtendingAfterAnyRoundChangesNothing) {
  const Overrides settings = bumpy_ + Overrides{"evaluate.every=2", "evaluate.patience=3"};
  run(settings, {.folder = "unbroken"});
  for (int64_t round = 1; round < record("unbroken").rounds_done(); ++round) {
    SCOPED_TRACE(round);
    fs::remove_all(folder_ / "run");
    ASSERT_EQ(run(settings, {.stop_after = round}), RunEnd::kStopped);
    resume(settings);
    EXPECT_TRUE(results() == results("unbroken"));
    EXPECT_EQ(read("run/client_metrics.validation.csv"),
              read("unbroken/client_metrics.validation.csv"));

    run(settings + Overrides{fmt::format("rounds={}", round)});
    EXPECT_LE(record().best.value().round, round);
    resume(settings);
    EXPECT_TRUE(read("run/model.safetensors") == read("unbroken/model.safetensors"));
    EXPECT_EQ(record().rounds_done(), record("unbroken").rounds_done());
  }
}

TEST_F(BestModelTest, ClientsKeepTheStatesOfTheBestRound) {
  const Overrides settings =
      bumpy_ + Overrides{"train.algorithm=local", "checkpoint.every=1",
                         "evaluate.best={column='validation_loss',goal='lowest'}"};
  run(settings + Overrides{"rounds=18"});
  resume(settings);
  const BestRound best = record().best.value();
  ASSERT_LT(best.round, 17);
  EXPECT_EQ(evaluate_model({folder_ / "run"}, false, warnings_).metrics["validation_loss"],
            best.value);
}

TEST_F(BestModelTest, ADivergedRunKeepsASoundModelAndNoOther) {
  const Overrides common = {"rounds=40", "data.validation_clients=2", "evaluate.every=1",
                            "train.server_optimizer.weight_decay=4"};
  EXPECT_THROW(run(common), DivergedError);
  run(common + Overrides{"evaluate.best=validation_loss"});
  EXPECT_THAT(warnings_.str(), HasSubstr("diverged after its best round"));
  EXPECT_TRUE(read("run/model.safetensors") == model_after(record().best.value().round, common));

  for (const char* rate :
       {"train.client_optimizer.learning_rate=1e30", "train.server_optimizer.learning_rate=1e12"}) {
    EXPECT_THROW(run({"data.validation_clients=2", "evaluate.best=validation_accuracy", rate}),
                 DivergedError)
        << rate;
  }
}

TEST_F(BestModelTest, APrivateRunReportsAllThatItSpent) {
  const Overrides settings =
      private_ + Overrides{"rounds=50", "data.validation_clients=2", "evaluate.every=1",
                           "evaluate.best={column='validation_loss',goal='highest'}",
                           "evaluate.patience=2"};
  run(settings);
  ASSERT_TRUE(record().stopped_after);
  const report::Group group = report::read_results({folder_ / "run"}).at(0);
  EXPECT_EQ(report::final_value(group, "epsilon")->spread.mean, column("epsilon").back());
}

TEST_F(BestModelTest, AColumnThatCannotChooseIsRefusedFirst) {
  const Overrides held_out = {"data.validation_clients=2"};
  EXPECT_THAT(refusal(held_out + Overrides{"evaluate.best=validation_los"}),
              HasSubstr("did you mean 'validation_loss'?"));
  EXPECT_THAT(refusal({"evaluate.best=validation_loss"}), HasSubstr("set data.validation_clients"));
  EXPECT_THAT(refusal({"evaluate.best=seconds"}), HasSubstr("test_loss, test_accuracy"));
  EXPECT_THAT(refusal({"evaluate.best=test_loss", "evaluate.every=0"}),
              HasSubstr("no round is measured"));
  EXPECT_THAT(refusal({"evaluate.best=test_loss", "train.algorithm=fed_eval"}),
              HasSubstr("never changes"));
  EXPECT_THAT(refusal({"evaluate.patience=2"}), HasSubstr("set evaluate.best"));
  EXPECT_THAT(refusal({"evaluate.personalize={}", "evaluate.best=personalized_diverged"}),
              HasSubstr("goal = "));
  EXPECT_THAT(refusal(private_ + Overrides{"privacy.diagnostics=true", "evaluate.personalize={}",
                                           "evaluate.best=personalized_loss"}),
              HasSubstr("epsilon would not cover the choice"));
  run({"evaluate.best=test_loss"});
  EXPECT_THAT(warnings_.str(), HasSubstr("chosen on the test examples"));
}

}  // namespace
}  // namespace hansa::program
