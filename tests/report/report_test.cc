#include "hansa/report/report.h"

#include <cmath>

#include "hansa/program/sweep.h"
#include "hansa/report/statistics.h"
#include "tests/run/runs.h"

namespace hansa::program {
namespace {

using report::Group;
using testing::ElementsAre;
using testing::Field;

class ReportTest : public RunsTest {
 protected:
  RunEnd sweep(const Overrides& overrides, const Overrides& grid = {}) {
    return run_sweep({file_, overrides, grid}, {folder_ / "sweep", 1}, out_, warnings_);
  }
  std::vector<Group> read_folder(const std::string& name) const {
    return report::read_results({folder_ / name});
  }
};

TEST_F(ReportTest, ASweepCrossesItsAxesAndCanGrow) {
  write_file(file_, read_file(file_) + R"([sweep]
seeds = [1, 2]
grid.train.batch_size = [4, 16]
grid."data.path" = ["data"]
)");
  sweep({"rounds=1"});
  EXPECT_THAT(read_folder("sweep"),
              ElementsAre(Field(&Group::name, "data.path=data, train.batch_size=4"),
                          Field(&Group::name, "data.path=data, train.batch_size=16")));
  out_.str("");
  sweep({"rounds=1", "sweep.seeds=[1,2,3]"}, {"train.batch_size=16"});
  EXPECT_THAT(out_.str(), testing::ContainsRegex("seed=2 has already finished.*Run 3 of 3"));
  EXPECT_EQ(read_folder("sweep").at(0).runs.size(), 3U);
}

TEST_F(ReportTest, AGridTakesWordsAndTablesAndKeepsThemInItsFolder) {
  sweep({"rounds=1"},
        {"train.server_optimizer={kind='adam'},{kind='sgd',momentum=0.5}",
         "data.partition.kind=iid,shards", "data.path=" + (folder_ / "data/../data").string()});
  EXPECT_EQ(read_folder("sweep").size(), 4U);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_ / "sweep"), {}), 5);
}

TEST_F(ReportTest, ASweepChecksEveryPointFirst) {
  const auto refusal = [&](const Overrides& overrides, const Overrides& grid) {
    return message_of([&] { sweep(overrides, grid); });
  };
  EXPECT_THAT(refusal({}, {}), HasSubstr("nothing to sweep"));
  EXPECT_THAT(refusal({}, {"train.batchsize=1,2"}), HasSubstr("did you mean 'batch_size'?"));
  EXPECT_THAT(refusal({}, {"rounds=1,0"}), HasSubstr("--grid: rounds: expected at least 1"));
  EXPECT_THAT(refusal({"sweep.seeds=[1,1]"}, {}), HasSubstr("1 is listed twice"));
  EXPECT_THAT(refusal({"sweep.grid.rounds=[]"}, {}), HasSubstr("at least one value"));
  Overrides huge;
  for (int axis = 0; axis < 64; ++axis) huge.push_back(fmt::format("a{}=1,2", axis));
  EXPECT_THAT(refusal({}, huge), HasSubstr("limit of 10000 runs"));
  EXPECT_FALSE(fs::exists(folder_ / "sweep"));
}

TEST_F(ReportTest, AFailedRunDoesNotStopASweep) {
  EXPECT_THAT(message_of<ExecutionError>([&] { sweep({}, {"train.clients_per_round=99,2"}); }),
              HasSubstr("1 of the sweep's 2 runs failed"));
  EXPECT_THAT(warnings_.str(), HasSubstr("cohort of 99"));
  EXPECT_THAT(read_folder("sweep"), ElementsAre(Field(&Group::name, "train.clients_per_round=2")));
}

TEST_F(ReportTest, CurvesHaveTheMeanAndDeviationOverSeeds) {
  const std::string header = "round,seconds,test_loss,bytes_up,bytes_down\n";
  write_file(folder_ / "s/a/metrics.csv", header + "1,1,,10,5\n2,2,1,10,5\n3,1,nan,10,5\n");
  write_file(folder_ / "s/b/metrics.partial.csv", header + "1,3,,10,5\n2,4,3,10,5\n3,1,");
  write_sweep_record(folder_ / "s", {{"point", {"a", "b", "not_started"}}});
  const std::vector<Group> groups = read_folder("s");
  const double deviation = std::sqrt(2.0);
  EXPECT_THAT(report::curve(groups.at(0), "test_loss", 9),
              ElementsAre(testing::FieldsAre(2, 5, 30, 2, 2 - deviation, 2 + deviation)));
  EXPECT_EQ(report::text_summary(groups), "point  test_loss 2.000 ± 1.4  (2 runs)\n");
}

TEST_F(ReportTest, ThePageStaysSmallAndKeepsSpikesAndEnds) {
  std::string rounds = "round,seconds,train_loss\n";
  std::string clients = "round,client,accuracy\n1,old,0\n2,empty,nan\n";
  for (int number = 1; number <= 20'001; ++number) {
    rounds += fmt::format("{},1,{}\n", number, number == 777 ? 1e6 : number);
    clients += fmt::format("2,\"'={}\",{}\n", number, (number - 1) / 20'000.0);
  }
  write_file(folder_ / "run/metrics.csv", rounds);
  write_file(folder_ / "run/client_metrics.test.csv", clients);
  const std::vector<Group> groups = read_folder("run");
  EXPECT_LT(report::html_report(groups).size(), 100'000U);

  const std::vector<report::Point> points = report::curve(groups[0], "train_loss", 10);
  ASSERT_EQ(points.size(), 10U);
  EXPECT_EQ(points.front().mean, 1);
  EXPECT_EQ(points[1].high, 1e6);
  EXPECT_EQ(points.back().mean, 20'001);
  const report::ClientSpread spread = report::client_spread(groups[0], "test").value();
  EXPECT_EQ(spread.count, 20'001);
  EXPECT_DOUBLE_EQ(spread.percentiles.at(10), 0.1);
  EXPECT_EQ(spread.worst.front().id, "=1");
}

TEST_F(ReportTest, TheLabelsAreThoseOfEachClient) {
  run({"rounds=1", "data.partition={kind='shards',clients=7,shards_per_client=1}"});
  const LabelSurvey survey = read_run_record(folder_ / "run").value().labels;
  EXPECT_THAT(survey.labels, ElementsAre("0", "1", "2", "3"));
  std::vector<int64_t> totals(4);
  for (const LabelSurvey::Client& client : survey.clients) {
    EXPECT_GE(std::ranges::count(client.counts, 0), 2);
    for (size_t label = 0; label < 4; ++label) totals[label] += client.counts[label];
  }
  EXPECT_THAT(totals, ElementsAre(51, 51, 51, 50));
}

TEST_F(ReportTest, UsersTextCannotLeaveItsElementAndSecretsStayOut) {
  run({"train.sampling=poisson", "privacy={clip_norm=1,noise_multiplier=1,seed=987654321}"},
      {.stop_after = 2, .folder = "<!--<script>"});
  write_file(folder_ / "<!--<script>/run.partial/client_metrics.test.csv",
             "round,client,accuracy\n1,</script>\xFF/* page.js */,0\n");
  const std::string page = report::html_report(read_folder("<!--<script>"));
  EXPECT_THAT(page, HasSubstr(R"(\u003c!--\u003cscript> (unfinished))"));
  EXPECT_THAT(page, HasSubstr("\\u003c/script>\uFFFD/* page.js */"));
  EXPECT_THAT(page, HasSubstr(R"("surveys":[])"));
  EXPECT_THAT(page, Not(HasSubstr("987654321")));
}

TEST_F(ReportTest, SaysWhatIsWrongWithAFolder) {
  const auto refusal = [&](const std::string& metrics) {
    write_file(folder_ / "run/metrics.csv", metrics);
    return message_of([&] { read_folder("run"); });
  };
  EXPECT_THAT(message_of([&] { read_folder("absent"); }), HasSubstr("no such folder"));
  EXPECT_THAT(message_of([&] { read_folder("data"); }), HasSubstr("no results"));
  EXPECT_THAT(refusal("round;seconds\n1;2\n"), HasSubstr("metrics.csv: expected a header"));
  EXPECT_THAT(refusal("round,a\n1,x\n"), HasSubstr(R"(line 2: column "a": expected a number)"));
  EXPECT_THAT(refusal("round,a\n1,2,3\n"), HasSubstr("line 2 has 3 cells"));
  EXPECT_THAT(refusal("round,a\n1,2\n3,2\n"), HasSubstr("expected round 2"));
}

}  // namespace
}  // namespace hansa::program
