#include <gmock/gmock.h>

#include "tests/cli/program.h"

namespace hansa::cli {
namespace {

using testing::HasSubstr;

class AnalyzeTest : public ProgramTest {
 protected:
  AnalyzeTest() {
    test::write_file(
        folder_ / "people.csv",
        "who,town,age,label\na,Oslo,10,no\na,Rome,25,yes\nb,Oslo,35,yes\nc,Oslo,39,yes\n");
    test::write_file(folder_ / "people.toml",
                     "data = { format = 'csv', path = 'people.csv', client_column = 'who' }");
  }

  Outcome analyze(const std::string& keys, const std::string& more = "seed=0") const {
    return hansa({"analyze", "people.toml", "--set", "analytics={" + keys + "}", "--set", more});
  }
};

TEST_F(AnalyzeTest, GivesEachStatisticOfAColumn) {
  const std::string ages = "column='age', lower=0, upper=40, bins=2, ";
  EXPECT_EQ(analyze(ages + "kind='histogram'").out,
            "{\"edges\":[0.0,20.0,40.0],\"counts\":[1,3]}\n");
  EXPECT_EQ(analyze(ages + "kind='quantiles', quantiles=[0.25]").out,
            "{\"quantiles\":[0.25],\"values\":[20.0]}\n");
  EXPECT_EQ(analyze("kind='count_distinct', column='age'").out, "{\"distinct\":4}\n");
  EXPECT_THAT(analyze("kind='heavy_hitters', column='town', secure_sum=true").out,
              HasSubstr(R"("heavy_hitters":["Oslo","Rome"],"heavy_hitters_unique_counts":[3,1])"));
  EXPECT_THAT(analyze("kind='heavy_hitters'").out, HasSubstr(R"(["yes","no"])"));
}

TEST_F(AnalyzeTest, ReadsTheWordsOfAText) {
  test::write_file(folder_ / "play.txt", "Ann:\nsea to sea\n\nBob:\nsea side\n");
  EXPECT_THAT(analyze("kind='heavy_hitters', multi_contribution=true",
                      "data={format='text', path='play.txt', sequence_length=2}")
                  .out,
              HasSubstr(R"(["sea","side","to"],"heavy_hitters_unique_counts":[2,1,1],)"
                        R"("heavy_hitters_counts":[3,1,1])"));
}

TEST_F(AnalyzeTest, NoiseMeetsItsTargetAndRepeatsOnlyWithASeed) {
  const std::string keys =
      "kind='histogram', column='age', lower=0, upper=40, bins=30, max_per_client=2, "
      "target_epsilon=1";
  EXPECT_THAT(analyze(keys).out, HasSubstr(R"("noise_multiplier":3.7307,"epsilon":0.9999)"));
  EXPECT_NE(analyze(keys).out, analyze(keys).out);
  EXPECT_EQ(analyze(keys + ", seed=1").out, analyze(keys + ", seed=1").out);
  EXPECT_THAT(analyze(keys, "data.standardize=true").errors, HasSubstr("bypass the privacy noise"));
}

TEST_F(AnalyzeTest, NoisyHeavyHittersTellNoCountOfClients) {
  const std::string keys = "kind='heavy_hitters', column='town', max_per_client=1";
  EXPECT_THAT(analyze(keys).out, HasSubstr(R"({"clients":)"));
  EXPECT_THAT(analyze(keys + ", target_epsilon=1").out, HasSubstr(R"({"heavy_hitters":)"));
}

TEST_F(AnalyzeTest, SaysWhatToChange) {
  EXPECT_THAT(analyze("kind='count_distinct', column='twon'").errors, HasSubstr("'town'"));
  EXPECT_THAT(analyze("kind='histogram', lower=0, upper=1").errors, HasSubstr("holds text"));
  EXPECT_THAT(analyze("kind='count_distinct', target_epsilon=1").errors,
              HasSubstr("set max_per_client"));
  EXPECT_THAT(analyze("kind='count_distinct'", "privacy.clip_norm=1").errors,
              HasSubstr("covers only training"));
}

}  // namespace
}  // namespace hansa::cli
