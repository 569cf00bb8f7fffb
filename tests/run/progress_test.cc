#include "hansa/run/progress.h"

#include <gmock/gmock.h>

#include <sstream>

namespace hansa::program {
namespace {

using testing::HasSubstr;

TEST(ProgressTest, FormatsDurations) {
  EXPECT_EQ(format_duration(0.24), "0.2s");
  EXPECT_EQ(format_duration(42.4), "42s");
  EXPECT_EQ(format_duration(59.7), "1m00s");
  EXPECT_EQ(format_duration(7830), "2h10m");
}

TEST(ProgressTest, PlainLinesAreFewAndGiveTheTimeLeft) {
  std::ostringstream out;
  Progress progress(6, out, out, false);
  const Metrics trained{{{"train_loss", 2}, {"train_accuracy", 0.25}}};
  Metrics tested = trained;
  tested.append({{{"loss", 1.5}, {"accuracy", 0.5}}}, "test_");
  progress.clients_done(1, 2, 0.5);
  progress.round_done({1, 0, trained}, 1);
  progress.round_done({2, 0, trained}, 2);
  progress.round_done({3, 0, tested}, 3);
  progress.round_done({4, 0, trained}, 40);
  progress.round_done({5, 0, trained}, 41);
  progress.round_done({6, 0, trained}, 42);
  EXPECT_EQ(out.str(),
            "round 1/6  train loss 2 accuracy 25.00%  5.0s left\n"
            "round 3/6  train loss 2 accuracy 25.00%  test loss 1.5 accuracy 50.00%  3.0s left\n"
            "round 4/6  train loss 2 accuracy 25.00%  20s left\n"
            "round 6/6  train loss 2 accuracy 25.00%  took 42s\n");
}

TEST(ProgressTest, ALiveLineIsRewrittenNowAndThenAndErasedAtTheEnd) {
  std::ostringstream out;
  {
    Progress progress(2, out, out, true);
    progress.clients_done(1, 4, 1);
    progress.clients_done(2, 4, 1.01);
    progress.clients_done(4, 4, 3);
  }
  EXPECT_EQ(out.str(),
            "round 1/2  client 1/4  7.0s left\r\x1b[K"
            "round 1/2  client 4/4  3.0s left\r\x1b[K");
}

TEST(ProgressTest, WarnsInEveryRoundThatNeedsIt) {
  std::ostringstream out;
  std::ostringstream warnings;
  Progress progress(9, out, warnings, false);
  progress.round_done({.round = 2, .rejected = {"7", "alice"}}, 0);
  progress.round_done({.round = 3, .update_refused = true}, 0);
  progress.round_done({.round = 4, .rejected = std::vector<std::string>(25, "x")}, 0);
  EXPECT_THAT(warnings.str(), HasSubstr("round 2: non-finite update from clients 7, alice,"));
  EXPECT_THAT(warnings.str(), HasSubstr("round 3: non-finite server update"));
  EXPECT_THAT(warnings.str(), HasSubstr("x and 5 more"));
  EXPECT_EQ(out.str(), "");
}

TEST(ProgressTest, AResumedRunCountsOnlyItsOwnRoundsInTheTimeLeft) {
  std::ostringstream out;
  Progress progress(100, out, out, false, 90);
  progress.round_done({91, 0, {{{"train_loss", 2}, {"epsilon", 1.5}}}}, 3);
  EXPECT_EQ(out.str(), "round 91/100  train loss 2  epsilon 1.5  27s left\n");
}

TEST(ProgressTest, WarnsOfTheFirstFewEmptyRounds) {
  std::ostringstream out;
  std::ostringstream warnings;
  Progress progress(9, out, warnings, false);
  for (int64_t round = 1; round < 9; ++round)
    progress.round_done({.round = round, .empty = true}, 0);
  EXPECT_THAT(warnings.str(), HasSubstr("round 1: no client brought an example\n"));
  EXPECT_THAT(warnings.str(), testing::ContainsRegex("round 5: [^\n]*'degenerate'[^\n]*\n$"));
}

TEST(ProgressTest, ARoundOfRejectedClientsIsNotSaidToLackExamples) {
  std::ostringstream warnings;
  Progress(9, warnings, warnings, false)
      .round_done({.round = 1, .rejected = {"a"}, .empty = true}, 0);
  EXPECT_THAT(warnings.str(), HasSubstr("non-finite update from client"));
  EXPECT_THAT(warnings.str(), testing::Not(HasSubstr("brought")));
}

}  // namespace
}  // namespace hansa::program
