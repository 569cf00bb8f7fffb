#include <gmock/gmock.h>

#include <cmath>

#include "hansa/program/run_folder.h"
#include "hansa/program/safetensors.h"
#include "tests/support/files.h"
#include "tests/support/messages.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using test::message_of;
using test::read_file;
using testing::HasSubstr;

TEST(SafetensorsTest, WritesThePaddedHeaderThenTheWidestTensorsFirst) {
  const test::ScratchFolder folder;
  write_safetensors(folder / "file",
                    {{"a\"", Tensor::scalar(true)},
                     {"b", Tensor::of<float>({1, 2}, {1, -2})},
                     {"c", Tensor(DType::kInt64, {0})}},
                    {{"key", "value"}});
  EXPECT_EQ(read_file(folder / "file"),
            "\xC8\0\0\0\0\0\0\0"s
            R"({"__metadata__":{"key":"value"},)"
            R"("a\"":{"data_offsets":[8,9],"dtype":"BOOL","shape":[]},)"
            R"("b":{"data_offsets":[0,8],"dtype":"F32","shape":[1,2]},)"
            R"("c":{"data_offsets":[0,0],"dtype":"I64","shape":[0]}}     )"
            "\0\0\x80\x3F\0\0\0\xC0\1"s);
}

TEST(SafetensorsTest, RefusesWhatTheFormatCannotHold) {
  const test::ScratchFolder folder;
  EXPECT_THROW(write_safetensors(folder / "file", {{"a", Tensor::scalar("text"s)}}, {}), TypeError);
  EXPECT_THROW(write_safetensors(folder / "file", {{"__metadata__", Tensor::scalar(1)}}, {}),
               ValueError);
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

class RunFolderTest : public testing::Test {
 protected:
  void write_earlier_run() const {
    test::write_file(out_ / "metrics.csv", "earlier metrics");
    test::write_file(out_ / "model.safetensors", "earlier model");
  }
  void expect_earlier_run() const {
    EXPECT_EQ(read_file(out_ / "metrics.csv"), "earlier metrics");
    EXPECT_EQ(read_file(out_ / "model.safetensors"), "earlier model");
  }

  const test::ScratchFolder scratch_;
  const fs::path out_ = scratch_ / "new" / "run";
  const Value weights_ = Value::structure({{"dense.bias", 1.0F}});
};

TEST_F(RunFolderTest, RowsAreVisibleAtOnceAndTakeTheirNameAtTheEnd) {
  RunFolder run(out_);
  EXPECT_FALSE(run.holds_earlier_run());
  run.record(
      {1,
       0.25,
       {{{"train_loss", 2.5}, {"train_accuracy", 0.125}, {"test_loss"}, {"test_accuracy"}}}});
  run.record({2,
              1e-5,
              {{{"train_loss", -NAN},
                {"train_accuracy", NAN},
                {"test_loss", 1.0 / 3},
                {"test_accuracy", 1}}}});
  const std::string expected =
      "round,seconds,train_loss,train_accuracy,test_loss,test_accuracy\n"
      "1,0.250000,2.5,0.125,,\n"
      "2,0.000010,nan,nan,0.333333333,1\n";
  EXPECT_EQ(read_file(out_ / "metrics.partial.csv"), expected);
  run.finish(weights_);
  EXPECT_EQ(read_file(out_ / "metrics.csv"), expected);
  EXPECT_THAT(read_file(out_ / "model.safetensors"), HasSubstr(R"("hansa_format_version":"1")"));
  EXPECT_EQ(std::distance(fs::directory_iterator(out_), {}), 2);
}

TEST_F(RunFolderTest, OnlyAFinishedRunReplacesAnEarlierOne) {
  write_earlier_run();
  RunFolder(out_).record({1});
  expect_earlier_run();

  RunFolder run(out_);
  EXPECT_TRUE(run.holds_earlier_run());
  run.finish(weights_);
  EXPECT_EQ(read_file(out_ / "metrics.csv"), "");
  EXPECT_THAT(read_file(out_ / "model.safetensors"), HasSubstr("dense.bias"));
}

TEST_F(RunFolderTest, AModelThatCannotBeWrittenLeavesTheEarlierRun) {
  write_earlier_run();
  RunFolder run(out_);
  fs::create_directory(out_ / "model.safetensors.partial");
  EXPECT_THAT(message_of<FileError>([&] { run.finish(weights_); }), HasSubstr("cannot write"));
  expect_earlier_run();
}

TEST_F(RunFolderTest, RefusesASecondRunAtTheSameTime) {
  RunFolder first(out_);
  first.record({1});
  first.record({7});
  EXPECT_THAT(message_of<FileError>([&] { const RunFolder second(out_); }),
              HasSubstr("another run"));
  EXPECT_THAT(read_file(out_ / "metrics.partial.csv"), HasSubstr("\n7,"));
}

TEST_F(RunFolderTest, RefusesAPlaceThatCannotTakeTheResults) {
  test::write_file(scratch_ / "file", "");
  EXPECT_THAT(message_of<FileError>([&] { const RunFolder run(scratch_ / "file"); }),
              HasSubstr("cannot make the output folder"));
  fs::create_directories(out_ / "metrics.csv");
  EXPECT_THAT(message_of<FileError>([&] { const RunFolder run(out_); }), HasSubstr("in the way"));
}

}  // namespace
}  // namespace hansa::program
