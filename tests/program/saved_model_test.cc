#include "hansa/program/saved_model.h"

#include "hansa/run/csv_cells.h"
#include "tests/run/runs.h"

namespace hansa::program {
namespace {

using testing::ContainsRegex;

/// Plants are "tall" above a height of 1,000, and their `mass` is a hundredth of that.
class SavedModelTest : public RunsTest {
 protected:
  SavedModelTest() {
    std::string csv = "owner,height,soil,kind,mass\n";
    const std::vector<std::string> owners = {"O'Brien", "007", "=1+1", "<script>"};
    for (int row = 0; row < 200; ++row) {
      const int height = 900 + row * 37 % 200;
      csv += fmt::format("{},{},{},{},{}\n", owners[row % 4], height, row % 3 ? "clay" : "sand",
                         height > 1000 ? "tall" : "short", height / 100.0);
    }
    write_file(folder_ / "plants.csv", csv);
    file_ = folder_ / "plants.toml";
    write_file(file_, R"(rounds = 10
model.layers = [{ kind = "dense", units = 2 }]
train = { batch_size = 5, client_optimizer.learning_rate = 0.1 }
[data]
format = "csv"
path = "plants.csv"
client_column = "owner"
label_column = "kind"
features = ["height", "soil"]
standardize = true
test_fraction = 0.2
)");
    write_file(folder_ / "new.csv", "Soil;Height\nclay;1090\nclay;1080\nclay;910\n");
  }

  std::string evaluate(const SavedModelOptions& options) {
    return number_cells(evaluate_model(options, false, warnings_).metrics);
  }
  std::string last_row() const {
    const std::string rows = read("run/metrics.csv");
    return rows.substr(rows.rfind('\n', rows.size() - 2));
  }

  const fs::path run_ = folder_ / "run";
};

TEST_F(SavedModelTest, EvaluationRepeatsTheLastRounds) {
  for (const Overrides& overrides : {Overrides{"train.local=['dense.bias']"}, Overrides{}}) {
    run(overrides);
    EXPECT_THAT(last_row(), HasSubstr(evaluate({run_}) + ","));
  }
  fs::copy(run_ / "model.safetensors", folder_ / "copy");
  EXPECT_EQ(evaluate({file_, folder_ / "copy"}), evaluate({run_}));
  EXPECT_EQ(warnings_.str(), "");
  EXPECT_EQ(evaluate_model({run_}, true, warnings_).clients.size(), 4U);
}

TEST_F(SavedModelTest, ClientsIdsStayText) {
  run();
  for (const char* cell : {R"(10,"O'Brien",)", R"(10,"007",)", R"(10,"'=1+1",)", R"("<script>")"}) {
    EXPECT_THAT(read("run/client_metrics.test.csv"), HasSubstr(cell));
  }
  EXPECT_THAT(
      predict_with_model({.source = run_, .data = folder_ / "plants.csv"}, false, warnings_),
      HasSubstr("\n3,\"'=1+1\",\"short\","));
}

TEST_F(SavedModelTest, NewExamplesAreEncodedAsInTrainingWithoutItsData) {
  run();
  fs::remove(folder_ / "plants.csv");
  EXPECT_THAT(predict_with_model({.source = run_, .data = folder_ / "new.csv"}, true, warnings_),
              ContainsRegex("^example,prediction,probability,probability_short,probability_tall\n"
                            "1,\"tall\",0.9[0-9]*,0.0.*\n2,\"tall\",.*\n3,\"short\",0.9.*\n$"));
  write_file(folder_ / "labelled.csv", "kind,soil,height\ntall,clay,1090\nshort,clay,1080\n");
  EXPECT_EQ(evaluate_model({.source = run_, .data = folder_ / "labelled.csv"}, false, warnings_)
                .metrics["test_accuracy"],
            0.5);
}

TEST_F(SavedModelTest, ALabelThatIsANumberComesBackAsOne) {
  write_file(
      folder_ / "plants.csv",
      "owner,height,soil,kind\na,1100,clay,1\na,900,clay,-1\nb,1100,clay,1\nb,900,clay,-1\n");
  run({"data.test_fraction=0", "rounds=50"});
  EXPECT_THAT(predict_with_model({.source = run_, .data = folder_ / "new.csv"}, false, warnings_),
              ContainsRegex("\n2,1,0.*\n3,-1,0"));
}

TEST_F(SavedModelTest, PredictsANumberForARegression) {
  run({"data.label_column=mass", "model.loss=mean_squared_error", "model.layers[0].units=1"});
  const std::string csv =
      predict_with_model({.source = run_, .data = folder_ / "new.csv"}, false, warnings_);
  EXPECT_NEAR(std::stod(csv.substr(csv.find("\n3,") + 3)), 9.1, 0.01);
}

TEST_F(SavedModelTest, ChangedDataIsNotEvaluatedSilently) {
  run({"data.standardize=false"});
  evaluate({.source = run_, .overrides = {"seed=1"}});
  EXPECT_THAT(warnings_.str(), HasSubstr("may have trained on these examples"));
  write_file(folder_ / "plants.csv", read("plants.csv") + "007,950,clay,dwarf,9.5\n");
  EXPECT_THAT(
      message_of([&] { evaluate({.source = run_, .overrides = {"model.layers[0].units=3"}}); }),
      HasSubstr("would be encoded in another way"));
}

TEST_F(SavedModelTest, SaysWhatIsMissingOrDoesNotFit) {
  run({}, {.stop_after = 1});
  EXPECT_THAT(message_of([&] { evaluate({run_}); }), HasSubstr("finish its run first"));
  EXPECT_THAT(message_of([&] { evaluate({file_}); }), HasSubstr("--model"));
  run({"data.test_fraction=0", "evaluate.every=0"});
  EXPECT_THAT(message_of([&] { evaluate({run_}); }), HasSubstr("no test or validation data"));
  EXPECT_THAT(message_of([&] {
                evaluate({file_,
                          run_,
                          {"model.layers[0].use_bias=false", "data.standardize=true"},
                          folder_ / "plants.csv"});
              }),
              HasSubstr("the model has no tensor 'dense.bias'"));
}

TEST_F(SavedModelTest, TrainingStartsFromASavedModelAndResumesWithoutIt) {
  run({}, {.folder = "first"});
  const Overrides from_first = {"model.initial_weights=" + (folder_ / "first").string()};
  run(from_first + Overrides{"train.algorithm=fed_eval"});
  EXPECT_TRUE(read("run/model.safetensors") == read("first/model.safetensors"));
  EXPECT_THAT(message_of([&] { run(from_first + Overrides{"model.layers[0].units=3"}); }),
              ContainsRegex("model.initial_weights: .*dense.bias"));

  run(from_first, {.folder = "unbroken"});
  run(from_first, {.stop_after = 4});
  fs::remove_all(folder_ / "first");
  resume(from_first);
  EXPECT_TRUE(results() == results("unbroken"));
}

}  // namespace
}  // namespace hansa::program
