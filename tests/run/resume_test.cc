#include <set>

#include "hansa/base/version.h"
#include "tests/run/runs.h"

namespace hansa::program {
namespace {

class ResumeTest : public RunsTest {
 protected:
  void expect_refusal(const Overrides& overrides, const std::string& phrase) {
    const auto before = files();
    EXPECT_THAT(message_of([&] { resume(overrides); }), HasSubstr(phrase));
    EXPECT_TRUE(files() == before);
  }

  void damage(const fs::path& name) const {
    std::string bytes = read(name);
    bytes[bytes.size() / 2] ^= 1;
    write_file(folder_ / name, bytes);
  }

  const Overrides private_ = {"train.sampling=poisson",
                              "privacy={clip_norm=1,noise_multiplier=1,seed=9}"};
};

TEST_F(ResumeTest, EveryKindOfStateComesBackAndTheResolvedFileReruns) {
  const fs::path original = file_;
  const std::string noise = "privacy={clip_norm=1,noise_multiplier=0.1,seed=9,mechanism=";
  for (const Overrides& variant : std::vector<Overrides>{
           {"train.server_optimizer={kind='yogi',schedule={kind='inverse_sqrt'}}",
            "train.client_optimizer.schedule={kind='exponential',decay=0.5}",
            "train.sampling=cyclic", "simulate={dropout=0.3,deadline=5}"},
           {"train.algorithm=fed_prox", "train.local=['dense_1']", "evaluate.per_client=every"},
           {"train.algorithm=fed_sgd", "train.server_optimizer.momentum=0.9"},
           {"train.algorithm=mime_lite", "train.client_optimizer.momentum=0.9"},
           {"train.algorithm=scaffold"},
           {"train.local_epochs=3", "simulate={deadline=0.5,partial_work=true,min_epochs=1}"},
           {"train.algorithm=fed_buff", "train.buffer_size=3", "train.concurrency=7"},
           {"train.algorithm=fed_recon", "train.local=['dense_1.bias']"},
           {"train={algorithm='kmeans',clusters=4,clients_per_round=3}"},
           {"train.algorithm=fed_eval"},
           {"model.layers=[{kind='flatten'},{kind='batch_norm'},{kind='dropout',rate=0.5},"
            "{kind='dense',units=4}]"},
           {"train.aggregator={kind='adaptive_zero',inner={kind='adaptive_clip',inner="
            "{kind='hadamard',inner={kind='quantize',threshold=0}}}}"},
           {"train.aggregator={kind='secure_sum'}"},
           {"train.aggregator={kind='top_k',fraction=0.1,threshold=0}"},
           {"train.sampling=poisson", noise + "'gaussian'}"},
           {"train.sampling=poisson", noise + "'adaptive'}"},
           {"train.sampling=cyclic", "train.clients_per_round=5", noise + "'tree'}"}}) {
    SCOPED_TRACE(variant.back());
    file_ = original;
    if (variant.front().find("kmeans") != std::string::npos) {
      std::string text = read_file(original);
      const size_t model = text.find("[model]");
      file_ = folder_ / "kmeans.toml";
      write_file(file_, text.erase(model, text.find("[train]") - model));
    }
    fs::remove_all(folder_ / "run");
    ASSERT_EQ(run(variant, {.stop_after = 3}), RunEnd::kStopped);
    ASSERT_EQ(resume(variant), RunEnd::kFinished);
    EXPECT_THAT(out_.str(), HasSubstr("Resuming after round 3\n"));

    file_ = folder_ / "run/resolved.toml";
    run({}, {.folder = "unbroken"});
    EXPECT_TRUE(results() == results("unbroken"));
    EXPECT_EQ(read("run/resolved.toml"), read("unbroken/resolved.toml"));
  }
}

TEST_F(ResumeTest, TheResolvedFileHasDefaultsWholePathsAndTheVersion) {
  run({"train.client_optimizer.learning_rate=0.1"});
  const std::string text = read("run/resolved.toml");
  EXPECT_THAT(text, HasSubstr(fmt::format("Hansa {}", version())));
  EXPECT_THAT(text, HasSubstr(R"({ kind = "sgd", learning_rate = 0.1, momentum = 0.0 })"));
  EXPECT_THAT(text, HasSubstr("local_epochs = 1\n"));
  EXPECT_THAT(text, HasSubstr("seconds = 60\n"));
  EXPECT_THAT(text, HasSubstr(fs::canonical(folder_ / "data").string()));
}

TEST_F(ResumeTest, StartsAfreshGoesOnWithMoreRoundsAndThenHasNothingToDo) {
  const Overrides common = {"evaluate.every=1", "evaluate.per_client=every"};
  run(common, {.folder = "unbroken"});
  resume(common + Overrides{"rounds=2"});
  resume(common + Overrides{"checkpoint.every=4"});
  EXPECT_TRUE(results() == results("unbroken"));
  EXPECT_EQ(read("run/client_metrics.own_data.csv"), read("unbroken/client_metrics.own_data.csv"));
  const auto before = files();
  resume(common);
  EXPECT_THAT(out_.str(), HasSubstr("already finished"));
  EXPECT_TRUE(files() == before);
  expect_refusal(common + Overrides{"rounds=4"}, "has already done 5");
}

TEST_F(ResumeTest, KeepsTheNewestCheckpointsThatWereDue) {
  const auto names = [&](const Overrides& overrides) {
    run(overrides);
    std::set<std::string> found;
    for (const auto& entry : fs::directory_iterator(folder_ / "run/checkpoints")) {
      found.insert(entry.path().stem().string().substr(11));
    }
    return join(found, "");
  };
  EXPECT_EQ(names({"checkpoint={every=2,keep=9}"}), "245");
  EXPECT_EQ(names({"checkpoint.seconds=1e-12"}), "45");
  EXPECT_EQ(names({"checkpoint.every=0"}), "5");
  expect_refusal({"checkpoint.evry=1"}, "did you mean 'every'?");
  expect_refusal({"checkpoint.keep=1"}, "expected at least 2");
}

TEST_F(ResumeTest, ADamagedCheckpointFallsBackToTheOneBefore) {
  const Overrides common = {"checkpoint.every=1", "train.per_client_metrics=true"};
  run(common, {.folder = "unbroken"});
  run(common, {.stop_after = 3});
  damage("run/run.partial/checkpoints/round-000003.ckpt");
  resume(common);
  EXPECT_THAT(warnings_.str(), testing::ContainsRegex("000003.ckpt: .*damaged.*falling back"));
  EXPECT_THAT(out_.str(), HasSubstr("after round 2"));
  EXPECT_TRUE(results() == results("unbroken"));
  EXPECT_EQ(read("run/client_metrics.train.csv"), read("unbroken/client_metrics.train.csv"));

  fs::resize_file(folder_ / "run/checkpoints/round-000005.ckpt", 0);
  resume(common);
  EXPECT_THAT(out_.str(), HasSubstr("after round 4"));
  EXPECT_TRUE(results() == results("unbroken"));

  damage("run/checkpoints/round-000004.ckpt");
  damage("run/checkpoints/round-000005.ckpt");
  expect_refusal(common, "there is no earlier checkpoint");
}

TEST_F(ResumeTest, AChangedExperimentIsRefusedByName) {
  for (const int64_t stop_after : {2, -1}) {
    run({}, {.resume = true, .stop_after = stop_after});
    expect_refusal({"train.batch_size=9"}, "train.batch_size was 8, and is now 9.");
    expect_refusal({"seed=4"}, "changed: seed was 3, and is now 4.");
    expect_refusal({"model.layers[1].units=8"}, "model.layers[1].units was 16");
    expect_refusal({"train.client_optimizer.clip_norm=2"}, "clip_norm was not set, and is now 2");
  }
}

TEST_F(ResumeTest, DefaultsMayBeSpeltOutAndDataMayMoveButNotChange) {
  run({}, {.stop_after = 2});
  fs::rename(folder_ / "data", folder_ / "moved");
  const Overrides same = {"data.path=" + (folder_ / "moved").string(), "train.local_epochs=1",
                          "train.server_optimizer.learning_rate=1"};
  for (const auto& [file, split] : {std::pair{"train", "training"}, {"t10k", "test"}}) {
    const std::string images = fmt::format("moved/{}-images-idx3-ubyte", file);
    damage(images);
    expect_refusal(same, fmt::format("the {} data at data.path is not what it was", split));
    damage(images);
  }
  EXPECT_EQ(resume(same), RunEnd::kFinished);
}

TEST_F(ResumeTest, ACheckpointOfAnotherRunIsRefused) {
  run({"seed=8"}, {.folder = "other"});
  run({}, {.stop_after = 2});
  fs::copy(folder_ / "other/checkpoints", folder_ / "run/run.partial/checkpoints");
  expect_refusal({}, "seed was 8");
}

TEST_F(ResumeTest, ANewRunLosesNeitherEarlierResultsNorAnUnfinishedRun) {
  run({"seed=1"});
  write_file(folder_ / "run/checkpoints/mine.ckpt", "mine");
  const auto first = files();
  run({"seed=2"}, {.stop_after = 2});
  run({"seed=3", "evaluate.per_client=never"}, {.stop_after = 1});
  EXPECT_THAT(warnings_.str(),
              HasSubstr("--resume --out " + (folder_ / "run.interrupted-1").string()));
  for (const auto& [path, content] : first) EXPECT_TRUE(read_file(path) == content) << path;

  run({"seed=2"}, {.resume = true, .folder = "run.interrupted-1"});
  EXPECT_THAT(out_.str(), HasSubstr("after round 2"));
  resume({"seed=3", "evaluate.per_client=never"});
  EXPECT_THAT(read("run/resolved.toml"), HasSubstr("seed = 3"));
  EXPECT_FALSE(fs::exists(folder_ / "run/client_metrics.own_data.csv"));
  EXPECT_EQ(read("run/checkpoints/mine.ckpt"), "mine");
}

TEST_F(ResumeTest, FilesThatASpreadsheetSavedDoNoHarm) {
  run({"evaluate.every=1"}, {.folder = "unbroken"});
  run({"evaluate.every=1", "rounds=2"});
  write_file(folder_ / "run/metrics.csv", "round;seconds");
  write_file(folder_ / "run/client_metrics.own_data.csv", "edited");
  resume({"evaluate.every=1"});
  EXPECT_TRUE(results() == results("unbroken"));
  EXPECT_THAT(warnings_.str(), HasSubstr("a new one starts at round 3"));
  EXPECT_EQ(read("run.earlier-1/client_metrics.own_data.csv"), "edited");
}

TEST_F(ResumeTest, RefusesAPlaceThatCannotTakeTheResults) {
  write_file(folder_ / "file", "");
  EXPECT_THAT(message_of<FileError>([&] { run({}, {.folder = "file"}); }),
              HasSubstr("cannot make the output folder"));
  fs::create_directories(folder_ / "run/metrics.csv");
  EXPECT_THAT(message_of<FileError>([&] { run(); }), HasSubstr("in the way"));
  write_file(folder_ / "mine/run.json", "[1]");
  EXPECT_THAT(message_of([&] { run({}, {.folder = "mine"}); }), HasSubstr("of another kind"));
  EXPECT_EQ(read("mine/run.json"), "[1]");
}

TEST_F(ResumeTest, APrivateRunWithoutACheckpointStillRemembersItsSpending) {
  run(private_, {.stop_after = 2});
  fs::remove_all(folder_ / "run/run.partial/checkpoints");
  expect_refusal(private_ + Overrides{"privacy.noise_multiplier=2"}, "noise_multiplier was 1");
  resume(private_);
  EXPECT_THAT(warnings_.str(), HasSubstr("2 replayed rounds count again"));
  EXPECT_THAT(read("run/privacy.ledger"), HasSubstr("rounds_spent = 7\n"));

  fs::remove(folder_ / "run/privacy.ledger");
  resume(private_ + Overrides{"rounds=6"});
  EXPECT_THAT(warnings_.str(), HasSubstr("privacy.ledger is missing"));
  EXPECT_THAT(read("run/privacy.ledger"), HasSubstr("rounds_spent = 8\n"));
}

TEST_F(ResumeTest, ATargetEpsilonFixesTheRounds) {
  const Overrides target = {"train.sampling=poisson", "privacy={clip_norm=1,target_epsilon=8}"};
  run(target, {.stop_after = 2});
  expect_refusal(target + Overrides{"rounds=9"}, "target_epsilon was shared out over 5 rounds");
  fs::remove_all(folder_ / "run/run.partial/checkpoints");
  resume(target);
  EXPECT_THAT(warnings_.str(), HasSubstr("will end above privacy.target_epsilon"));
}

}  // namespace
}  // namespace hansa::program
