#include "hansa/program/checkpoint_model.h"

#include "hansa/run/checkpoint.h"
#include "tests/run/runs.h"

namespace hansa::program {
namespace {

class CheckpointModelTest : public RunsTest {
 protected:
  SavedModelOptions round(int64_t number) const {
    return at_round({.source = folder_ / "run", .threads = 1}, number);
  }
  std::string exported(const SavedModelOptions& options) const {
    export_model(options, std::nullopt, folder_ / "out.safetensors");
    return read("out.safetensors");
  }
  double loss(const SavedModelOptions& options) {
    return evaluate_model(options, false, warnings_).metrics["test_loss"].value();
  }

  const Overrides all_ = {"checkpoint={every=1,keep='all'}"};
};

TEST_F(CheckpointModelTest, AnyRoundGivesTheModelOfARunThatEndedThere) {
  for (const Overrides& variant : std::vector<Overrides>{
           {"train.server_optimizer.kind=adam"},
           {"train.algorithm=fed_buff"},
           {"train.algorithm=fed_recon", "train.local=['dense_1.bias']"},
           {"train.algorithm=central"},
           {"train.sampling=poisson", "privacy={clip_norm=1,noise_multiplier=1,seed=2}"}}) {
    SCOPED_TRACE(variant.back());
    fs::remove_all(folder_ / "run");
    run(variant + Overrides{"rounds=2"}, {.folder = "short"});
    const auto expect_the_same = [&] {
      EXPECT_TRUE(exported(round(2)) == read("short/model.safetensors"));
      EXPECT_EQ(loss(round(2)), loss({folder_ / "short"}));
    };
    run(variant + all_, {.stop_after = 3});
    expect_the_same();
    resume(variant + all_);
    expect_the_same();
    resume(variant + all_ + Overrides{"rounds=7"});
    expect_the_same();
    EXPECT_EQ(list_checkpoints(folder_ / "run").size(), 7U);
  }
}

TEST_F(CheckpointModelTest, AFileIsUsedWhereverItIs) {
  run({"rounds=2"}, {.folder = "short"});
  run({}, {.stop_after = 2});
  const auto predictions = [&](SavedModelOptions options) {
    options.data = folder_ / "data";
    return predict_with_model(at_round(options, std::nullopt), true, warnings_);
  };
  const fs::path file = round(kNewestRound).model;
  const fs::path copy = folder_ / "copy.ckpt";
  fs::copy(file, copy);
  const std::string expected = predictions({folder_ / "short"});
  EXPECT_EQ(predictions({folder_ / "run", file}), expected);
  EXPECT_EQ(predictions({file_, copy}), expected);
  EXPECT_TRUE(exported({copy}) == read("short/model.safetensors"));
  write_model(folder_ / "again", read_model(copy));
  EXPECT_TRUE(read("again") == read("short/model.safetensors"));
}

TEST_F(CheckpointModelTest, ClientsHaveTheLocalTensorsOfThatRound) {
  const Overrides local = {"train.local=['dense_1']"};
  run(local + Overrides{"rounds=2"}, {.folder = "short"});
  run(local + all_);
  const auto own_loss = [&](const SavedModelOptions& options) {
    double sum = 0;
    for (const ClientMetrics& client : evaluate_model(options, true, warnings_).clients)
      sum += client.metrics["loss"].value();
    return sum;
  };
  EXPECT_EQ(own_loss(round(2)), own_loss({folder_ / "short"}));
  EXPECT_GT(own_loss(round(2)), own_loss({folder_ / "run"}));
}

TEST_F(CheckpointModelTest, ACheckpointOfTheFirstVersionHasItsModelToo) {
  fs::copy(fs::path(HANSA_SAMPLES) / "private_run", folder_.path(), fs::copy_options::recursive);
  EXPECT_TRUE(exported(round(2)) == read("run/model.safetensors"));
  EXPECT_EQ(loss(round(2)), loss({folder_ / "run"}));
}

TEST_F(CheckpointModelTest, RefusalsSayWhatThereIs) {
  run({"checkpoint.every=2"});
  EXPECT_THAT(message_of([&] { round(2); }), HasSubstr("no checkpoint of round 2, only of 4, 5"));
  run({"seed=9"}, {.stop_after = 2});
  EXPECT_THAT(message_of([&] { round(2); }), HasSubstr("For its unfinished run, name"));
  EXPECT_NO_THROW(loss(at_round({folder_ / "run/run.partial"}, 2)));

  const auto before = files();
  const auto refusal = [&](const char* name, const std::optional<std::string>& client = {}) {
    return message_of<Error>([&] { export_model(round(4), client, folder_ / name); });
  };
  EXPECT_THAT(refusal("run/model.safetensors"), HasSubstr("choose another name"));
  EXPECT_THAT(refusal("quarters.toml"), HasSubstr("ends in .safetensors"));
  EXPECT_THAT(refusal("a.safetensors", "0"), HasSubstr("share one model"));
  EXPECT_TRUE(files() == before);
  EXPECT_THAT(message_of([&] { run({"checkpoint.keep=every"}); }), HasSubstr(R"(or "all")"));
}

}  // namespace
}  // namespace hansa::program
