// Nothing in a run's folder is lost, and nothing in it is stale.
#include "hansa/program/outputs.h"
#include "hansa/program/saved_model.h"
#include "hansa/program/settings/settings_file.h"
#include "hansa/report/report.h"
#include "tests/run/runs.h"

namespace hansa::program {
namespace {

class FolderTest : public RunsTest {
 protected:
  void write_report() const {
    write_file(folder_ / "run/report.html",
               report::html_report(report::read_results({folder_ / "run"})));
  }
  bool exists(const fs::path& name) const { return fs::exists(folder_ / name); }

  /// One row for each client, of which the last has `last`.
  void write_table(int clients, const std::string& last) {
    std::string csv = "owner,x,label\n";
    for (int client = 1; client < clients; ++client)
      csv += fmt::format("{},{},{}\n", client, client % 2, client % 2);
    write_file(folder_ / "table.csv", csv + last + "\n");
    file_ = folder_ / "table.toml";
    write_file(file_, R"(rounds = 1
data = { format = "csv", path = "table.csv", client_column = "owner", test_fraction = 0 }
model.layers = [{ kind = "dense", units = 2 }]
train.clients_per_round = 2
)");
  }

  const Overrides private_ = {"train.sampling=poisson", "privacy={clip_norm=1,noise_multiplier=1}"};
};

TEST_F(FolderTest, AFileThatHansaDidNotWriteIsNeverReplaced) {
  for (const char* name :
       {"model.safetensors", "metrics.csv", "metrics.partial.csv", "resolved.toml", "encoding.json",
        "client_metrics.test.csv", "checkpoints/round-000001.ckpt", "run.partial/notes.txt"}) {
    for (const bool resumes : {false, true}) {
      fs::remove_all(folder_ / "run");
      write_file(folder_ / "run" / name, "mine");
      EXPECT_THAT(message_of<FileError>([&] { run({}, {.resume = resumes}); }), HasSubstr(name));
      EXPECT_THAT(files(), testing::ElementsAre(testing::Pair(folder_ / "run" / name, "mine")));
    }
  }
}

TEST_F(FolderTest, OtherFilesStayWhereTheyAre) {
  const std::vector<std::string> names = {"run/report.html", "run/trace.json",
                                          "run/client_metrics.mine.csv"};
  for (const std::string& name : names) write_file(folder_ / name, "mine");
  run();
  run({"seed=4"});
  for (const std::string& name : names) EXPECT_EQ(read(name), "mine") << name;
}

TEST_F(FolderTest, AnotherExperimentMovesTheEarlierRunAsideWhole) {
  run();
  int moves = 0;
  for (const Overrides& other :
       {Overrides{"rounds=2"}, Overrides{"rounds=3"}, Overrides{"seed=4"}, private_, private_}) {
    write_report();
    const auto before = files();
    run(other);
    const fs::path aside = folder_ / fmt::format("run.earlier-{}", ++moves);
    EXPECT_THAT(out_.str(), HasSubstr("Moved the earlier results to " + aside.string()));
    for (const auto& [path, content] : before)
      EXPECT_TRUE(read_file(aside / path.lexically_relative(folder_ / "run")) == content) << path;
    EXPECT_FALSE(exists("run/report.html"));
  }
  EXPECT_FALSE(exists("run/client_metrics.own_data.csv"));
  EXPECT_TRUE(evaluate_model({folder_ / "run.earlier-1"}, false, warnings_).metrics["test_loss"]);
}

TEST_F(FolderTest, TheSameRunAgainOrALongerOneLeavesNoCopyAndNoOldReport) {
  run();
  write_report();
  run();
  EXPECT_FALSE(exists("run/report.html"));
  write_report();
  resume({"rounds=7"});
  EXPECT_FALSE(exists("run/report.html"));
  EXPECT_FALSE(exists("run.earlier-1"));
}

TEST_F(FolderTest, TheSameExperimentWithAnotherOutcomeIsKept) {
  const RunOptions other = {.folder = folder_ / "run",
                            .choose_cohort = [](int64_t, const data::ClientData&) {
                              return std::vector<std::string>{"0"};
                            }};
  run_experiment(read_experiment(file_), other, out_, warnings_);
  const std::string model = read("run/model.safetensors");
  run();
  EXPECT_TRUE(read("run.earlier-1/model.safetensors") == model);
}

TEST_F(FolderTest, AResultThatSomebodyChangedIsKept) {
  run();
  run({}, {.stop_after = 2});
  write_file(folder_ / "run/model.safetensors", "tuned by hand");
  resume();
  EXPECT_EQ(read("run.earlier-1/model.safetensors"), "tuned by hand");
}

TEST_F(FolderTest, ADamagedResultComesBackFromTheCheckpointAtNoCost) {
  run(private_);
  const std::string whole = results();
  const std::string ledger = read("run/privacy.ledger");
  for (const std::string name :
       {"model.safetensors", "metrics.csv", "encoding.json", "resolved.toml", "run.json"}) {
    const std::string content = read("run/" + name);
    std::string flipped = content;
    flipped.back() ^= 0x40;
    for (const std::string& damaged : {content.substr(0, 20), flipped, std::string()}) {
      SCOPED_TRACE(name);
      write_file(folder_ / "run" / name, damaged);
      if (damaged.empty()) fs::remove(folder_ / "run" / name);
      resume(private_);
      EXPECT_THAT(warnings_.str(), HasSubstr(name));
      EXPECT_TRUE(read("run/" + name) == content);
    }
  }
  EXPECT_TRUE(results() == whole);
  EXPECT_EQ(read("run/privacy.ledger"), ledger);
}

TEST_F(FolderTest, ADamagedModelIsNotUsed) {
  run();
  std::string model = read("run/model.safetensors");
  model.back() ^= 1;
  write_file(folder_ / "run/model.safetensors", model);
  EXPECT_THAT(message_of([&] { read_model(folder_ / "run"); }), HasSubstr("--resume' restores"));
  EXPECT_EQ(read_model(folder_ / "run/model.safetensors").size(), 4U);
}

TEST_F(FolderTest, AFinishedRunWithoutCheckpointsIsNotTrainedAgain) {
  for (const Overrides& settings : {Overrides{}, private_}) {
    run(settings);
    fs::remove_all(folder_ / "run/checkpoints");
    const auto before = files();
    const auto refusal = [&](const Overrides& more) {
      return message_of([&] { resume(settings + more); });
    };
    EXPECT_THAT(refusal({"rounds=2"}), HasSubstr("has already done 5"));
    EXPECT_THAT(refusal({"rounds=9"}), HasSubstr("without its checkpoints"));
    if (settings.empty()) {
      resume();
      EXPECT_THAT(out_.str(), HasSubstr("already finished"));
    } else {
      EXPECT_THAT(refusal({}), HasSubstr("whether its private data has changed"));
    }
    EXPECT_TRUE(files() == before);
  }
}

TEST_F(FolderTest, APrivateRunThatLostItsLastCheckpointKeepsItsModel) {
  const Overrides settings = private_ + Overrides{"checkpoint.every=1"};
  run(settings);
  const std::string model = read("run/model.safetensors");
  fs::remove(folder_ / "run/checkpoints/round-000005.ckpt");
  resume(settings);
  EXPECT_TRUE(read("run/model.safetensors") == model);
  resume(settings + Overrides{"rounds=6"});
  EXPECT_TRUE(read("run.earlier-1/model.safetensors") == model);
  EXPECT_THAT(read("run/privacy.ledger"), HasSubstr("rounds_spent = 7\n"));
}

TEST_F(FolderTest, TheInitialWeightsCountByTheirContent) {
  run({"rounds=1"}, {.folder = "first"});
  run({"model.initial_weights=" + (folder_ / "first").string()});
  fs::copy(folder_ / "first/model.safetensors", folder_ / "copy");
  resume({"model.initial_weights=" + (folder_ / "copy").string()});
  EXPECT_THAT(out_.str(), HasSubstr("already finished"));
  run({"rounds=2"}, {.folder = "first"});
  EXPECT_THAT(
      message_of([&] { resume({"model.initial_weights=" + (folder_ / "first").string()}); }),
      HasSubstr("model.initial_weights was a file with the checksum"));
}

TEST_F(FolderTest, EveryRowOfTheDataCounts) {
  // A sample of 5,000 misses most of these clients.
  for (const int clients : {20'000, 20'001, 20'002}) {
    write_table(clients, "0,1,1");
    run();
    write_table(clients, "0,2,1");
    EXPECT_THAT(message_of([&] { resume(); }), HasSubstr("is not what it was"));
  }
}

TEST_F(FolderTest, ARunDoesNotWriteOverWhatItReads) {
  run();
  const auto before = files();
  for (const char* weights : {"run", "run/model.safetensors", "data/../run/"}) {
    EXPECT_THAT(message_of([&] { run({"model.initial_weights=" + (folder_ / weights).string()}); }),
                HasSubstr("would write over this"));
  }
  EXPECT_TRUE(files() == before);

  file_ = folder_ / "run/resolved.toml";
  resume({"rounds=6"});
  EXPECT_EQ(read("run.earlier-1/resolved.toml"), before.at(file_));
}

TEST_F(FolderTest, AnOutputIsNoInputUnderAnyName) {
  run();
  write_file(folder_ / "in.csv", "x");
  write_file(folder_ / "run/notes.csv", "mine");
  write_file(folder_ / "run/earlier.csv", "example,prediction");
  write_file(folder_ / "quarters.toml", "rounds = 1");
  fs::create_symlink("in.csv", folder_ / "link.csv");
  fs::create_hard_link(folder_ / "in.csv", folder_ / "hard.csv");
  const auto check = [&](const char* name) {
    check_output(folder_ / name, {folder_ / "in.csv", folder_ / "data"}, layout::kPredictions);
  };
  for (const char* name : {"in.csv", "data/../in.csv", "link.csv", "hard.csv",
                           "data/train-labels-idx1-ubyte", "run/metrics.csv", "run/privacy.ledger",
                           "run/checkpoints/round-000005.ckpt", "run/notes.csv", "quarters.toml"}) {
    EXPECT_THROW(check(name), FileError) << name;
  }
  for (const char* name : {"new.csv", "data/new.csv", "run/new.csv", "run/earlier.csv"})
    EXPECT_NO_THROW(check(name)) << name;
}

TEST_F(FolderTest, WhatWasMadeFromARunMovesAsideWithIt) {
  run();
  write_file(folder_ / "run/guesses.csv", "example,prediction,probability\n");
  write_file(folder_ / "run/notes.csv", "day,prediction\n");
  run({"seed=9"});
  EXPECT_FALSE(exists("run/guesses.csv"));
  EXPECT_TRUE(exists("run.earlier-1/guesses.csv"));
  EXPECT_TRUE(exists("run/notes.csv"));
}

TEST_F(FolderTest, NoModelIsUsedWithoutTheFilesThatGoWithIt) {
  run();
  for (const char* name : {"encoding.json", "resolved.toml", "run.json"}) {
    for (const bool removes : {true, false}) {
      SCOPED_TRACE(name);
      const fs::path file = folder_ / "run" / name;
      write_file(file, read_file(file) + "#");
      if (removes) fs::remove(file);
      const auto evaluate = [&] { evaluate_model({.source = folder_ / "run"}, false, warnings_); };
      EXPECT_THAT(message_of(evaluate), AllOf(HasSubstr(name), HasSubstr("--resume")));
      resume();
      EXPECT_NO_THROW(evaluate());
    }
  }
}

TEST_F(FolderTest, TheLastClientsMetricsAreMeasuredAgain) {
  run();
  const fs::path rows = "run/client_metrics.own_data.csv";
  const std::string before = read(rows);
  fs::resize_file(folder_ / rows, 30);
  resume();
  EXPECT_EQ(read(rows), before);
  EXPECT_TRUE(exists("run.earlier-1"));
  EXPECT_FALSE(exists("run.earlier-2"));
}

TEST_F(FolderTest, ARunOpensItsOwnSettingsHoweverLongTheyAre) {
  std::vector<std::string> names;
  for (int column = 0; column < 3000; ++column) names.push_back(fmt::format("feature.{}", column));
  write_table(1, "");
  const std::string cells = join(std::vector(names.size(), 1), ",");
  write_file(folder_ / "table.csv",
             fmt::format("owner,label,{0}\na,0,{1}\nb,1,{1}\n", join(names, ","), cells));
  std::string text = read_file(file_);
  text.insert(text.find("path"), fmt::format("features = ['{}'], ", join(names, "','")));
  write_file(file_, text);
  run();
  EXPECT_GT(read("run/resolved.toml").size(), 40'000U);
  EXPECT_THAT(predict_with_model({.source = folder_ / "run", .data = folder_ / "table.csv"}, false,
                                 warnings_),
              HasSubstr("\n2,\"b\","));
}

TEST_F(FolderTest, SettingsThatCouldNotBeReadBackAreRefusedFirst) {
  fs::rename(folder_ / "data", folder_ / "caf\xE9");
  EXPECT_THAT(message_of([&] { run({"data.path=" + (folder_ / "caf\xE9").string()}); }),
              HasSubstr("not UTF-8"));
  EXPECT_FALSE(exists("run"));
}

}  // namespace
}  // namespace hansa::program
