// The real `hansa` under the real mpirun, on this machine's shared memory and loopback.
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <future>
#include <map>
#include <regex>

#include "hansa/base/format.h"
#include "tests/support/files.h"
#include "tests/support/idx.h"

namespace hansa::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

constexpr int kTimedOut = 124;
const std::string kHansa = "'" HANSA_PROGRAM "' ";
const std::string kTrain = kHansa + "train quarters.toml ";

struct Outcome {
  int exit_code = 0;
  std::string out;
  std::string errors;
};

class Mpirun : public testing::Test {
 protected:
  Mpirun() { write_quarters_experiment(folder_.path()); }

  Outcome shell(const std::string& command) const {
    // Open MPI does not free all that it takes.
    const int status = std::system(
        fmt::format("cd '{}' && ASAN_OPTIONS=\"$ASAN_OPTIONS:detect_leaks=0\" timeout 200 {} "
                    "</dev/null >stdout 2>stderr",
                    folder_.path().string(), command)
            .c_str());
    return {WEXITSTATUS(status), read_file(folder_ / "stdout"), read_file(folder_ / "stderr")};
  }

  Outcome mpirun(int ranks, const std::string& command, const std::string& link = "vader") const {
    return shell(fmt::format(
        "'{}' --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl "
        "self,{} --mca if_base_retain_loopback 1 --mca btl_tcp_if_include lo "
        "--mca oob_tcp_if_include lo -n {} {}",
        HANSA_MPIRUN, link, ranks, command));
  }

  /// The models and the metrics below a folder, without the rounds' times.
  std::map<std::string, std::string> results(const std::string& name) const {
    const std::regex seconds("(\n[0-9]+),[^,]*");
    std::map<std::string, std::string> files;
    for (const auto& entry : fs::recursive_directory_iterator(folder_ / name)) {
      const fs::path& file = entry.path();
      if (file.extension() != ".csv" && file.extension() != ".safetensors") continue;
      const std::string content = read_file(file);
      files[file.lexically_relative(folder_ / name)] =
          file.filename() == "metrics.csv" ? std::regex_replace(content, seconds, "$1") : content;
    }
    return files;
  }

  void expect_same_results(const std::string& command, const std::vector<int>& rank_counts,
                           int models = 1, const std::string& link = "vader") const {
    SCOPED_TRACE(command);
    fs::remove_all(folder_ / "alone");
    const Outcome alone = shell(command + " --out alone");
    ASSERT_EQ(alone.exit_code, 0) << alone.errors;
    const auto expected = results("alone");
    ASSERT_EQ(std::ranges::count_if(
                  expected, [](const auto& file) { return file.first.ends_with(".safetensors"); }),
              models);
    for (const int ranks : rank_counts) {
      fs::remove_all(folder_ / "shared");
      const Outcome shared = mpirun(ranks, command + " --out shared", link);
      ASSERT_EQ(shared.exit_code, 0) << shared.errors;
      EXPECT_THAT(shared.out, HasSubstr(fmt::format("on {} ranks of", ranks)));
      auto got = results("shared");
      for (const auto& [name, content] : expected)
        EXPECT_TRUE(got[name] == content) << name << " on " << ranks << " ranks";
    }
  }

  /// Starts an endless run with client state on three ranks, and signals one of them once there is
  /// a checkpoint. Two ranks must then finish it as if nothing had happened.
  Outcome signal_and_resume(int rank, int signal) const {
    const std::string train = kTrain + "--set train.algorithm=scaffold --set checkpoint.every=2 ";
    fs::remove_all(folder_ / "run");
    write_file(folder_ / "rank.sh", "echo $$ >pid$OMPI_COMM_WORLD_RANK\nexec \"$@\"\n");
    auto job = std::async(std::launch::async, [&] {
      return mpirun(3, "sh rank.sh " + train + "--out run --set rounds=100000000");
    });
    const auto rows = [&] {
      const fs::path file = folder_ / "run/metrics.partial.csv";
      return fs::exists(file) ? std::ranges::count(read_file(file), '\n') : 0;
    };
    while (rows() < 5) {
      if (job.wait_for(std::chrono::milliseconds(10)) == std::future_status::ready) {
        ADD_FAILURE() << job.get().errors;
        return {};
      }
    }
    EXPECT_EQ(kill(std::stoi(read_file(folder_ / fmt::format("pid{}", rank))), signal), 0);
    Outcome ended = job.get();
    EXPECT_THAT(ended.exit_code, testing::Not(testing::AnyOf(0, kTimedOut))) << ended.errors;

    const std::string rest = fmt::format("{}--set rounds={} ", train, rows() + 4);
    const Outcome resumed = mpirun(2, rest + "--out run --resume");
    EXPECT_THAT(resumed.out, HasSubstr("Resuming after round")) << resumed.errors;
    EXPECT_EQ(shell(rest + "--out alone").exit_code, 0);
    EXPECT_TRUE(results("run") == results("alone"));
    return ended;
  }

  const ScratchFolder folder_;
};

TEST_F(Mpirun, AlgorithmsAndAggregatorsGiveOneProcesssBytes) {
  write_file(folder_ / "sweep.toml", read_file(folder_ / "quarters.toml") + R"(
[sweep]
grid.train.algorithm = ["fed_avg", "fed_prox", "fed_sgd", "mime_lite", "scaffold", "fed_buff"]
grid.train.aggregator = ["robust_aggregator", "quantize", "secure_sum", "median"]
)");
  expect_same_results(kHansa +
                          "sweep sweep.toml --set rounds=3 --set train.per_client_metrics=true "
                          "--set data.partition.kind=quantity_skew",
                      {2, 5}, 24);
}

TEST_F(Mpirun, TheOtherKindsOfTrainingDoToo) {
  for (const char* settings :
       {"--set train.algorithm=kmeans", "--set train.algorithm=local",
        "--set train.algorithm=central --set train.client_optimizer.momentum=0.5",
        "--set train.algorithm=scaffold --set rounds=30 --set data.validation_clients=2 --set "
        "evaluate.best=validation_accuracy --set evaluate.patience=2",
        "--set train.algorithm=fed_recon --set \"train.local=['dense_1']\"",
        "--set \"train.local=['dense_1']\" --set evaluate.personalize={} --set "
        "simulate.dropout=0.3",
        "--set train.sampling=poisson --set 'privacy={clip_norm=1,noise_multiplier=1,seed=5}'"}) {
    expect_same_results(kTrain + settings, {3});
  }
}

TEST_F(Mpirun, ALargeModelGoesOverTcp) {
  expect_same_results(kTrain + "--set model.layers.1.units=4000 --threads 2", {4}, 1, "tcp");
}

TEST_F(Mpirun, RanksAgreeOnASecretCohortAndRunsDoNot) {
  const std::string train =
      kTrain + "--set train.sampling=poisson --set 'privacy={clip_norm=1,noise_multiplier=1}' ";
  for (const char* out : {"--out first", "--out second"}) {
    const Outcome outcome = mpirun(3, train + out);
    ASSERT_EQ(outcome.exit_code, 0) << outcome.errors;
  }
  EXPECT_FALSE(results("first").at("model.safetensors") ==
               results("second").at("model.safetensors"));
}

TEST_F(Mpirun, ARankThatDiesEndsTheJobAndOtherRanksResumeIt) {
  signal_and_resume(2, SIGKILL);
  signal_and_resume(0, SIGKILL);
}

TEST_F(Mpirun, ASignalToAnyRankSavesTheRun) {
  for (const int rank : {0, 1})
    EXPECT_THAT(signal_and_resume(rank, SIGTERM).out, HasSubstr("Stopped, and saved"));
}

TEST_F(Mpirun, BadInputOnAnyRankIsReportedOnce) {
  const auto refusal = [&](const std::string& command) {
    const Outcome outcome = mpirun(2, command);
    EXPECT_EQ(outcome.exit_code, 1);
    EXPECT_EQ(outcome.errors.find("hansa: error"), outcome.errors.rfind("hansa: error"));
    EXPECT_FALSE(fs::exists(folder_ / "out"));
    return outcome.errors;
  };
  EXPECT_THAT(refusal(kTrain + "--set train.batchsize=1"), HasSubstr("did you mean"));
  EXPECT_THAT(refusal(kTrain + ": -n 1 " + kTrain + "--set data.path=absent"),
              testing::ContainsRegex("rank 2: .*absent"));
  EXPECT_THAT(refusal(kTrain + ": -n 1 " + kTrain + "--set seed=9"),
              HasSubstr("rank 2: its experiment is not rank 0's"));
  EXPECT_THAT(refusal(kHansa + "data quarters.toml"), HasSubstr("only train and sweep"));
}

TEST_F(Mpirun, TheProgramOfAWheelFindsThePluginInThePackage) {
  const fs::path program = HANSA_PROGRAM;
  fs::create_directory(folder_ / "hansa.scripts");
  fs::create_directory(folder_ / "hansa");
  fs::copy(program, folder_ / "hansa.scripts");
  const std::string train = "hansa.scripts/hansa train quarters.toml";
  EXPECT_THAT(mpirun(2, train).errors, HasSubstr("MPI plugin cannot be loaded"));
  fs::copy(program.parent_path() / "../lib/libhansa_mpi.so", folder_ / "hansa");
  const Outcome outcome = mpirun(2, train);
  EXPECT_EQ(outcome.exit_code, 0) << outcome.errors;
}

TEST_F(Mpirun, OnlyALaunchOfSeveralRanksNeedsMpi) {
  const std::string without = "env HANSA_MPI=/absent/libhansa_mpi.so ";
  EXPECT_EQ(shell(without + kTrain).exit_code, 0);
  // As in a batch script of Slurm's.
  EXPECT_EQ(shell(without + "SLURM_NTASKS=4 " + kTrain).exit_code, 0);
  EXPECT_EQ(shell("env HANSA_MPI=off OMPI_COMM_WORLD_SIZE=2 " + kTrain).exit_code, 0);
  EXPECT_THAT(shell(without + "OMPI_COMM_WORLD_SIZE=2 " + kTrain).errors,
              HasSubstr("MPI plugin cannot be loaded"));
  EXPECT_THAT(shell("env SLURM_STEP_NUM_TASKS=2 " + kTrain).errors, HasSubstr("srun --mpi=pmix"));
}

}  // namespace
}  // namespace hansa::test
