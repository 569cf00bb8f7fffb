// Checkpoints share the metrics of earlier rounds, and lose nothing by it.
#include <fstream>

#include "hansa/run/checkpoint.h"
#include "tests/run/runs.h"

namespace hansa::program {
namespace {

class JournalTest : public RunsTest {
 protected:
  void flip_a_bit(const fs::path& name) const {
    std::string bytes = read(name);
    bytes.at(bytes.size() / 4) ^= 1;
    write_file(folder_ / name, bytes);
  }

  const Overrides long_ = {"rounds=60", "checkpoint.every=5", "train.clients_per_round=1"};
  const fs::path journal_ = "run/checkpoints/metrics.journal";
};

/// By this process so far, to any file.
int64_t bytes_written() {
  std::ifstream counts("/proc/self/io");
  int64_t bytes = -1;
  for (std::string name; counts >> name >> bytes && name != "wchar:";) bytes = -1;
  return bytes;
}

TEST_F(JournalTest, BytesWrittenAreLinearInTheRounds) {
  if (bytes_written() < 0) GTEST_SKIP() << "this kernel does not count a process's bytes";
  const auto bytes_a_round = [&](int rounds) {
    const int64_t before = bytes_written();
    run({fmt::format("rounds={}", rounds), "checkpoint.every=1", "train.clients_per_round=1",
         "model.layers=[{kind='flatten'},{kind='dense',units=4}]"},
        {.folder = std::to_string(rounds)});
    return static_cast<double>(bytes_written() - before) / rounds;
  };
  const double short_run = bytes_a_round(51);
  EXPECT_GT(short_run, 64 * 4 * sizeof(float));
  EXPECT_NEAR(bytes_a_round(255) / short_run, 1, 0.05);
}

TEST_F(JournalTest, AResumedOrExtendedRunHasEveryRoundOnce) {
  run(long_, {.folder = "unbroken"});
  run(long_ + Overrides{"rounds=44"}, {.stop_after = 23});
  resume(long_ + Overrides{"rounds=44"});
  const std::string rows = read("run/metrics.csv");
  resume(long_);
  EXPECT_TRUE(results() == results("unbroken"));
  EXPECT_THAT(read("run/metrics.csv"), testing::StartsWith(rows));
  EXPECT_EQ(fs::status(folder_ / journal_).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(JournalTest, ItAndTheMetricsRestoreEachOther) {
  run(long_);
  const std::string rows = read("run/metrics.csv");
  write_file(folder_ / "run/metrics.csv", "round;seconds");
  resume(long_);
  EXPECT_EQ(read("run/metrics.csv"), rows);
  EXPECT_TRUE(fs::exists(folder_ / "run.earlier-1/checkpoints/metrics.journal"));

  flip_a_bit(journal_);
  resume(long_);
  EXPECT_THAT(warnings_.str(), HasSubstr("metrics.journal is missing or damaged; restoring it"));
  EXPECT_THAT(out_.str(), HasSubstr("Resuming after round 60"));
  fs::remove(folder_ / "run/metrics.csv");
  resume(long_);
  EXPECT_EQ(read("run/metrics.csv"), rows);

  flip_a_bit(journal_);
  flip_a_bit("run/metrics.csv");
  const auto before = files();
  EXPECT_THAT(message_of([&] { resume(long_); }), HasSubstr("has the metrics of its first"));
  EXPECT_TRUE(files() == before);
}

TEST_F(JournalTest, ItMayBeAheadOfTheCheckpointThatIsSound) {
  run(long_, {.folder = "unbroken"});
  run(long_, {.stop_after = 40});
  flip_a_bit("run/run.partial/checkpoints/round-000040.ckpt");
  fs::remove(folder_ / "run/metrics.partial.csv");
  resume(long_);
  EXPECT_THAT(out_.str(), HasSubstr("Resuming after round 35"));
  EXPECT_TRUE(results() == results("unbroken"));
}

TEST_F(JournalTest, ACheckpointHoldsTheWeightsOnce) {
  run({"model.layers[1].units=1000"});
  EXPECT_LT(fs::file_size(checkpoint_in(folder_ / "run", 5)),
            1.1 * fs::file_size(folder_ / "run/model.safetensors"));
}

}  // namespace
}  // namespace hansa::program
