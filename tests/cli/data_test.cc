#include <gmock/gmock.h>

#include "tests/cli/program.h"

namespace hansa::cli {
namespace {

using testing::HasSubstr;
using DataCommandTest = ProgramTest;

TEST_F(DataCommandTest, NeedsOnlyTheDataTable) {
  test::write_file(folder_ / "a.csv",
                   "who,v,label\n\"<\"\"\\\",1,x\n007,2,y\n007,3,y\n\x1B[2J,4,x\n");
  test::write_file(folder_ / "a.toml",
                   "[data]\nformat = 'csv'\npath = 'a.csv'\nclient_column = 'who'");
  const Outcome json = hansa({"data", "a.toml", "--set", "data.test_fraction=0", "--json"});
  EXPECT_EQ(json.out, R"({
  "clients": 3,
  "examples": 4,
  "test_clients": 0,
  "test_examples": 0,
  "validation_clients": 0,
  "validation_examples": 0,
  "features": ["v"],
  "shape": [1],
  "classes": ["x", "y"],
  "labels": {"x": 2, "y": 2},
  "per_client": [
    {"id": "\u001b[2J", "examples": 1, "labels": {"x": 1}},
    {"id": "007", "examples": 2, "labels": {"y": 2}},
    {"id": "<\"\\", "examples": 1, "labels": {"x": 1}}
  ]
}
)");
  EXPECT_THAT(hansa({"data", "a.toml"}).out, HasSubstr(R"("\x1b[2J")"));

  const Outcome refused = hansa({"data", "a.toml", "--set", "data.label_column=lable", "--json"});
  EXPECT_EQ(refused.exit_code, 1);
  EXPECT_EQ(refused.out, "");
  EXPECT_THAT(refused.errors, HasSubstr("a.csv: line 1, the header: there is no column 'lable'"));
}

TEST_F(DataCommandTest, TheCsvExampleLearns) {
  const std::string file = HANSA_EXAMPLES "/crops.toml";
  EXPECT_THAT(hansa({"data", file}).out, HasSubstr("rain_mm, temperature, soil (3 categories)"));
  ASSERT_EQ(hansa({"train", file, "--out", "run"}).exit_code, 0);
  const auto rows = metrics();
  const auto column = std::find(rows[0].begin(), rows[0].end(), "test_accuracy") - rows[0].begin();
  EXPECT_GT(std::stod(rows.back().at(column)), 0.8);
}

}  // namespace
}  // namespace hansa::cli
