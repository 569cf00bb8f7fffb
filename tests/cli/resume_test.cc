#include <gmock/gmock.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <map>
#include <set>

#include "hansa/base/file.h"
#include "hansa/base/format.h"
#include "tests/cli/program.h"

namespace hansa::cli {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

constexpr int kFullDisk = 0;
constexpr int kNever = 1'000'000;

class ResumeTest : public ProgramTest {
 protected:
  Outcome run(const Arguments& more, const std::string& set_up = "true") const {
    Arguments arguments = {"train", "quarters.toml", "--out", "run", "--threads=2"};
    for (const std::string& setting : settings_) arguments.push_back("--set=" + setting);
    arguments.insert(arguments.end(), more.begin(), more.end());
    return hansa(arguments, set_up);
  }

  static std::string fault(int signal, int step) {
    // AddressSanitizer wants to be the first library.
    return fmt::format(
        "export LD_PRELOAD='{}' FAULT={} FAULT_STEP={} "
        "ASAN_OPTIONS=\"$ASAN_OPTIONS:verify_asan_link_order=0\"",
        HANSA_FAULTS, signal, step);
  }

  /// Every file of the folder, with its content where that does not depend on the clock.
  std::multimap<std::string, std::string> results() const {
    std::multimap<std::string, std::string> files;
    for (const auto& entry : fs::recursive_directory_iterator(folder_ / "run")) {
      const std::string name = entry.path().lexically_relative(folder_ / "run");
      if (name.starts_with("events.")) {
        files.emplace("events", std::to_string(entry.file_size()));
      } else if (name == "metrics.csv") {
        std::string text;
        for (auto row : metrics()) {
          row.erase(row.begin() + 1);
          text += join(row) + "\n";
        }
        files.emplace(name, text);
      } else if (name == "run.json") {
        // The checksum of the metrics covers their times.
        std::string text = test::read_file(entry.path());
        const size_t checksum = text.find("metrics.csv");
        files.emplace(name, checksum == std::string::npos ? text : text.erase(checksum, 32));
      } else {
        files.emplace(name, name.starts_with("checkpoints") || entry.is_directory()
                                ? ""
                                : test::read_file(entry.path()));
      }
    }
    return files;
  }

  /// For each step in turn, starts from a copy of `before` and calls `attempt`, until that gets to
  /// the end. A resumed run must then leave what an unbroken one does.
  void expect_recovery(const std::function<Outcome(int step)>& attempt, int least_steps,
                       int stride = 1) const {
    fs::create_directories(folder_ / "before");
    const auto reset = [&] {
      fs::remove_all(folder_ / "run");
      fs::copy(folder_ / "before", folder_ / "run", fs::copy_options::recursive);
    };
    reset();
    ASSERT_EQ(attempt(kNever).exit_code, 0);
    const auto expected = results();
    int step = 1;
    for (reset(); attempt(step).exit_code != 0; reset(), step += stride) {
      const Outcome resumed = run({"--resume"}, fault(SIGKILL, kNever));
      ASSERT_EQ(resumed.exit_code, 0) << step << ": " << resumed.errors;
      ASSERT_EQ(resumed.errors, "") << step;
      ASSERT_TRUE(results() == expected) << step;
    }
    EXPECT_GT(step, least_steps);
  }

  Arguments settings_ = {"rounds=3", "checkpoint.every=1", "train.algorithm=scaffold",
                         "train.server_optimizer.kind=adam", "train.per_client_metrics=true"};
};

TEST_F(ResumeTest, AfterAKillAtEveryStep) {
  expect_recovery(
      [&](int step) {
        Outcome outcome = run({}, fault(SIGKILL, step));
        EXPECT_THAT(outcome.exit_code, testing::AnyOf(0, 128 + SIGKILL)) << outcome.errors;
        return outcome;
      },
      40);
}

TEST_F(ResumeTest, AfterAKillWhileAFinishedRunGoesOn) {
  ASSERT_EQ(run({"--set=rounds=2"}).exit_code, 0);
  fs::rename(folder_ / "run", folder_ / "before");
  expect_recovery([&](int step) { return run({"--resume"}, fault(SIGKILL, step)); }, 40);
}

TEST_F(ResumeTest, AfterAKillWithAJournalAndABestModel) {
  settings_ = {"rounds=17",
               "checkpoint.every=17",
               "train.algorithm=scaffold",
               "train.clients_per_round=1",
               "data.validation_clients=2",
               "evaluate.every=8",
               "evaluate.best={column='validation_loss',goal='highest'}",
               "evaluate.patience=4"};
  ASSERT_EQ(run({}).exit_code, 0);
  fs::rename(folder_ / "run", folder_ / "before");
  settings_.front() = "rounds=50";
  expect_recovery([&](int step) { return run({"--resume"}, fault(SIGKILL, step)); }, 40);
  EXPECT_THAT(read("run/run.json"), HasSubstr(R"("stopped_after": 40)"));
}

TEST_F(ResumeTest, AKillAtAnyStepLosesNoFileOfTheRunThatMovesAside) {
  ASSERT_EQ(run({"--set=seed=8"}).exit_code, 0);
  const std::string earlier = read("run/model.safetensors") + read("run/metrics.csv");
  const size_t files = results().size();
  fs::rename(folder_ / "run", folder_ / "before");
  settings_ = {"rounds=1"};
  for (int step = 1, code = 1; code != 0; ++step) {
    for (const char* name : {"run", "run.earlier-1"}) fs::remove_all(folder_ / name);
    fs::copy(folder_ / "before", folder_ / "run", fs::copy_options::recursive);
    code = run({}, fault(SIGKILL, step)).exit_code;
    ASSERT_EQ(run({}, fault(SIGKILL, kNever)).exit_code, 0) << step;
    EXPECT_TRUE(read("run.earlier-1/model.safetensors") + read("run.earlier-1/metrics.csv") ==
                earlier)
        << step;
    EXPECT_EQ(std::distance(fs::recursive_directory_iterator(folder_ / "run.earlier-1"), {}), files)
        << step;
    EXPECT_FALSE(fs::exists(folder_ / "run.earlier-2")) << step;
  }
}

TEST_F(ResumeTest, AfterAFullDisk) {
  expect_recovery(
      [&](int step) {
        Outcome outcome = run({}, fault(kFullDisk, step));
        if (outcome.exit_code == 0) return outcome;
        EXPECT_EQ(outcome.exit_code, 1);
        EXPECT_THAT(outcome.errors, testing::ContainsRegex("run.*: No space left on device\n$"));
        return outcome;
      },
      40, 3);
}

TEST_F(ResumeTest, ASignalSavesAndExits) {
  settings_ = {"rounds=30", "privacy={clip_norm=1,noise_multiplier=1,seed=5}",
               "train.sampling=poisson"};
  ASSERT_EQ(run({}).exit_code, 0);
  const std::string model = read("run/model.safetensors");
  const std::string ledger = read("run/privacy.ledger");
  for (const int signal : {SIGINT, SIGTERM}) {
    fs::remove_all(folder_ / "run");
    // The steps that come after the start are those of the ledger.
    const Outcome stopped = run({}, fault(signal, 40));
    EXPECT_EQ(stopped.exit_code, 128 + signal);
    EXPECT_THAT(stopped.out, testing::ContainsRegex("Stopped, and saved [1-9][0-9]? of 30"));
    const Outcome resumed = run({"--resume"});
    EXPECT_THAT(resumed.out, HasSubstr("Resuming after round"));
    EXPECT_TRUE(read("run/model.safetensors") == model);
    EXPECT_EQ(read("run/privacy.ledger"), ledger) << "no round is replayed";
  }
}

TEST_F(ResumeTest, EveryRoundThatWasSeenCountsTowardsEpsilon) {
  settings_ = {"rounds=3", "checkpoint.every=2", "train.sampling=poisson",
               "privacy={clip_norm=1,noise_multiplier=1,seed=5}"};
  const auto epsilons = [&] {
    const auto rows = metrics();
    const size_t column = std::ranges::find(rows[0], "epsilon") - rows[0].begin();
    std::vector<std::string> cells;
    for (size_t row = 1; row < rows.size(); ++row) cells.push_back(rows[row].at(column));
    return cells;
  };
  ASSERT_EQ(run({"--set=rounds=6"}).exit_code, 0);
  const std::vector<std::string> after_rounds = epsilons();
  ASSERT_EQ(run({}).exit_code, 0);
  const std::string model = read("run/model.safetensors");

  std::set<int64_t> replays;
  for (int step = 12; fs::remove_all(folder_ / "run") > 0; step += 2) {
    if (run({}, fault(SIGKILL, step)).exit_code == 0 || fs::exists(folder_ / "run/run.finishing")) {
      break;
    }
    const std::string rows =
        fs::exists(folder_ / "run/metrics.partial.csv") ? read("run/metrics.partial.csv") : "";
    const int64_t seen = std::max<int64_t>(std::ranges::count(rows, '\n') - 1, 0);
    const Outcome resumed = run({"--resume"});
    const size_t told = resumed.out.find("after round ");
    const int64_t saved = told == std::string::npos ? 0 : std::stoi(resumed.out.substr(told + 12));
    const int64_t counted =
        std::ranges::find(after_rounds, epsilons().back()) - after_rounds.begin() + 1 - 3;
    // The ledger may also count a round that was about to be shown.
    EXPECT_THAT(counted, testing::AnyOf(seen - saved, seen - saved + 1)) << step;
    EXPECT_TRUE(read("run/model.safetensors") == model) << step;
    replays.insert(counted);
  }
  EXPECT_THAT(replays, testing::IsSupersetOf({0, 1, 2}));
}

TEST_F(ResumeTest, ASecondProcessIsRefused) {
  ASSERT_EQ(run({}, fault(SIGKILL, 25)).exit_code, 128 + SIGKILL);
  const auto before = results();
  const FolderLock first(folder_ / "run");
  for (const Arguments& more : {Arguments{}, Arguments{"--resume"}}) {
    const Outcome second = run(more);
    EXPECT_EQ(second.exit_code, 1);
    EXPECT_THAT(second.errors, HasSubstr("another run is writing to this folder"));
  }
  EXPECT_TRUE(results() == before);
}

TEST_F(ResumeTest, ASweepGoesOnAndEndsWithItsReport) {
  const Arguments sweep = {"sweep", "quarters.toml", "--seeds",
                           "1,2",   "--grid",        "train.batch_size=4,16"};
  ASSERT_EQ(hansa(sweep, fault(SIGKILL, 70)).exit_code, 128 + SIGKILL);
  const Outcome outcome = hansa(sweep);
  ASSERT_EQ(outcome.exit_code, 0) << outcome.errors;
  EXPECT_THAT(outcome.out, HasSubstr("train.batch_size=4/seed=1 has already finished"));
  EXPECT_THAT(outcome.out, testing::ContainsRegex("batch_size=16 +test_loss [0-9.]+ ± .*2 runs"));
  EXPECT_THAT(read("out/quarters-sweep/report.html"), HasSubstr("train.batch_size=16"));

  ASSERT_EQ(train({"seed=2", "train.batch_size=16"}).exit_code, 0);
  EXPECT_TRUE(read("run/model.safetensors") ==
              read("out/quarters-sweep/train.batch_size=16/seed=2/model.safetensors"));
  EXPECT_EQ(hansa({"report", "run", "out/quarters-sweep"}).exit_code, 0);
  EXPECT_THAT(read("report.html"), HasSubstr("quarters-sweep: train.batch_size=16"));
}

TEST_F(ResumeTest, EvaluateAndPredictUseTheRunsFolder) {
  ASSERT_EQ(train().exit_code, 0);
  const std::vector<std::string> last = metrics().back();
  EXPECT_EQ(hansa({"evaluate", "run", "--json", "--per-client", "clients.csv"}).out,
            fmt::format("{{\"test_loss\": {}, \"test_accuracy\": {}}}\n", last[4], last[5]));
  EXPECT_THAT(read("clients.csv"), testing::StartsWith("split,client,loss,accuracy"));
  EXPECT_THAT(hansa({"predict", "run", "--data", "data"}).out,
              testing::StartsWith("example,prediction,probability\n1,0,0."));
}

TEST_F(ResumeTest, ACheckpointIsEvaluatedAndExported) {
  ASSERT_EQ(train({"checkpoint={every=1,keep='all'}"}).exit_code, 0);
  const std::vector<std::string> second = metrics().at(2);
  const std::string expected =
      fmt::format("test_loss {}\ntest_accuracy {}\n", second[4], second[5]);
  EXPECT_EQ(hansa({"evaluate", "run", "--round", "2"}).out, expected);
  EXPECT_EQ(hansa({"export", "run", "--round=2", "--out", "2.safetensors"}).exit_code, 0);
  for (const char* model : {"2.safetensors", "run/checkpoints/round-000002.ckpt"})
    EXPECT_EQ(hansa({"evaluate", "run", "--model", model}).out, expected);
  EXPECT_EQ(hansa({"predict", "run", "--data=data", "--round=last"}).out,
            hansa({"predict", "run", "--data=data"}).out);
  EXPECT_EQ(hansa({"evaluate", "run", "--round=0"}).exit_code, 2);
}

}  // namespace
}  // namespace hansa::cli
