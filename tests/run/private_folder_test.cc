// A private run shows only what its epsilon covers.
#include "hansa/program/saved_model.h"
#include "hansa/report/report.h"
#include "tests/run/runs.h"

namespace hansa::program {
namespace {

using testing::ContainsRegex;
using testing::StartsWith;

class PrivateFolderTest : public RunsTest {
 protected:
  PrivateFolderTest() {
    write_patients("0.5");
    file_ = folder_ / "patients.toml";
    write_file(file_, R"(rounds = 6
data = { format = "csv", path = "patients.csv", client_column = "patient" }
model.layers = [{ kind = "dense", units = 4 }, { kind = "dense", units = 2 }]
train = { sampling = "poisson", clients_per_round = 2, batch_size = 1 }
privacy = { clip_norm = 1.0, noise_multiplier = 1.0, seed = 1 }
)");
  }

  /// The first has `dose`, in `rows` rows.
  void write_patients(const std::string& dose, int rows = 4) const {
    std::string csv = "patient,dose,label\n";
    for (int row = 0; row < rows; ++row) csv += fmt::format("secret0,{},{}\n", dose, row % 2);
    for (int row = 0; row < 20; ++row)
      csv += fmt::format("secret{},{},{}\n", 1 + row % 2, row / 20.0, row / 10);
    write_file(folder_ / "patients.csv", csv);
  }

  /// The console, the report, and each file that anyone may read, less the model.
  std::string all_that_shows() const {
    std::string text =
        warnings_.str() + out_.str() + report::html_report(report::read_results({folder_ / "run"}));
    for (const auto& [path, content] : files()) {
      if (!is_owners(path) && path.filename() != "model.safetensors") text += content;
    }
    return text;
  }

  static bool is_owners(const fs::path& file) {
    return (fs::status(file).permissions() & (fs::perms::group_all | fs::perms::others_all)) ==
           fs::perms::none;
  }
};

TEST_F(PrivateFolderTest, ByDefaultOnlyTheModelDependsOnTheClients) {
  const auto without_model = [&] {
    std::string record = read("run/run.json");
    record.erase(record.find("model.safetensors"), 40);
    return record + read("run/metrics.csv") + read("run/encoding.json") +
           read("run/resolved.toml") + warnings_.str() +
           report::html_report(report::read_results({folder_ / "run"}));
  };
  run();
  const std::string first = without_model();
  EXPECT_THAT(read("run/metrics.csv"), StartsWith("round,test_loss,test_accuracy,epsilon\n1,,,"));
  // That client is now larger, and is rejected whenever it is drawn.
  write_patients("3e38", 64);
  run();
  EXPECT_TRUE(without_model() == first);
  for (const char* word : {"secret", "train_loss", "train loss", "bytes_up", "non-finite"})
    EXPECT_THAT(all_that_shows(), Not(HasSubstr(word)));
  EXPECT_THAT(out_.str(), ContainsRegex("\nround 1/6  epsilon [0-9.]+\n"));
  EXPECT_FALSE(fs::exists(folder_ / "run/diagnostics.NOT-PRIVATE.csv"));
  EXPECT_TRUE(is_owners(folder_ / "run/checkpoints/round-000006.ckpt"));
}

TEST_F(PrivateFolderTest, ChangedDataIsStillNoticed) {
  run({"data.test_fraction=0.25"});
  write_patients("0.75");
  EXPECT_THAT(message_of([&] { resume({"data.test_fraction=0.25"}); }),
              HasSubstr("is not what it was"));
  evaluate_model({folder_ / "run"}, false, warnings_);
  EXPECT_THAT(warnings_.str(), HasSubstr("has changed since this run"));
}

TEST_F(PrivateFolderTest, ExamplesThatTheUserHeldOutAreMeasured) {
  run({"data.test_fraction=0.25", "privacy.mechanism=adaptive", "privacy.clipped_count_stddev=1"});
  EXPECT_THAT(read("run/metrics.csv"),
              ContainsRegex("^round,test_loss,test_accuracy,epsilon,clip\n1,[0-9]"));
}

TEST_F(PrivateFolderTest, DiagnosticsGoToOneMarkedFileThatResumes) {
  write_patients("3e38", 64);
  const Overrides all = {"privacy.diagnostics=true", "train.per_client_metrics=true",
                         "evaluate.per_client=last", "output.label_distribution=true",
                         "evaluate.personalize={epochs=1}"};
  run(all, {.stop_after = 3});
  resume(all);
  const fs::path file = folder_ / "run/diagnostics.NOT-PRIVATE.csv";
  EXPECT_TRUE(is_owners(file));
  const std::string rows = read_file(file);
  EXPECT_THAT(rows, StartsWith("round,split,client,metric,value\n0,labels,"));
  for (const char* row :
       {"\n1,,,train_loss,", "\n6,,,examples,", "\n6,,,personalized_loss,",
        ",train,\"secret0\",rejected,1\n", ",train,\"secret1\",loss,", "\n6,own_data,\"secret"}) {
    EXPECT_THAT(rows, HasSubstr(row));
  }
  EXPECT_EQ(rows.find("\n3,,,seconds"), rows.rfind("\n3,,,seconds"));
  for (const char* word : {"secret", "train_loss", "personalized_loss"})
    EXPECT_THAT(all_that_shows(), Not(HasSubstr(word)));
}

TEST_F(PrivateFolderTest, ALostLedgerForgetsNoRoundThatWasShown) {
  run({}, {.stop_after = 2});
  fs::remove_all(folder_ / "run/run.partial/checkpoints");
  fs::remove(folder_ / "run/run.partial/privacy.ledger");
  resume();
  EXPECT_THAT(read("run/privacy.ledger"), HasSubstr("rounds_spent = 8\n"));
}

TEST_F(PrivateFolderTest, RowsOfSingleClientsAreRefusedWithoutThem) {
  EXPECT_THAT(message_of([&] { run({"evaluate.personalize={epochs=1}"}); }),
              HasSubstr("privacy.diagnostics = true"));
  for (const char* key : {"train.per_client_metrics=true", "evaluate.per_client=every",
                          "output.label_distribution=true"}) {
    EXPECT_THAT(message_of([&] { run({key}); }), HasSubstr("privacy.diagnostics = true"));
  }
  EXPECT_FALSE(fs::exists(folder_ / "run"));
}

TEST_F(PrivateFolderTest, AnErrorInARoundNamesItsClientOnlyWithDiagnostics) {
  write_patients("7");
  const Overrides ids = {"train.clients_per_round=3",
                         "model.layers=[{kind='embedding',input_dim=2,output_dim=2},"
                         "{kind='flatten'},{kind='dense',units=2}]"};
  EXPECT_THAT(message_of<Error>([&] { run(ids); }),
              testing::AllOf(HasSubstr("round 1 failed on a private"), Not(HasSubstr("secret"))));
  EXPECT_THAT(message_of<Error>([&] { run(ids + Overrides{"privacy.diagnostics=true"}); }),
              HasSubstr("client 'secret"));
}

TEST_F(PrivateFolderTest, ADamagedModelOfTheFirstVersionIsRestored) {
  fs::copy(fs::path(HANSA_SAMPLES) / "private_run", folder_.path(), fs::copy_options::recursive);
  file_ = folder_ / "plants.toml";
  const std::string model = read("run/model.safetensors");
  write_file(folder_ / "run/model.safetensors", model.substr(0, model.size() - 1) + "x");
  resume();
  EXPECT_TRUE(read("run/model.safetensors") == model);
  EXPECT_THAT(read("run.earlier-1/model.safetensors"), testing::EndsWith("x"));
}

TEST_F(PrivateFolderTest, ARunOfTheFirstVersionOpensAndGoesOnAsItBegan) {
  fs::copy(fs::path(HANSA_SAMPLES) / "private_run", folder_.path(), fs::copy_options::recursive);
  file_ = folder_ / "plants.toml";
  const auto loss = [&] {
    return evaluate_model({folder_ / "run"}, false, warnings_).metrics["test_loss"].value();
  };
  EXPECT_NEAR(loss(), 0.86760442, 1e-5);
  resume();
  EXPECT_THAT(out_.str(), HasSubstr("already finished"));

  const std::string rows = read("run/metrics.csv");
  const std::string encoding = read("run/encoding.json");
  resume({"rounds=3"});
  EXPECT_THAT(warnings_.str(), HasSubstr("the settings that it began with"));
  resume({"rounds=4"});
  EXPECT_FALSE(fs::exists(folder_ / "run.earlier-1"));
  EXPECT_THAT(read("run/metrics.csv"), StartsWith(rows));
  EXPECT_EQ(read("run/encoding.json"), encoding);
  // The noise of the last two rounds follows from the seed, and from its place in today's program.
  EXPECT_NEAR(loss(), 1.57740247, 1e-5);
}

}  // namespace
}  // namespace hansa::program
