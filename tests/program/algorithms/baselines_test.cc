// `local`, `central` and `fed_eval`.
#include <set>

#include "hansa/program/checkpoint_model.h"
#include "hansa/program/sweep.h"
#include "hansa/program/training.h"
#include "hansa/report/report.h"
#include "tests/run/runs.h"

namespace hansa::program {
namespace {

using testing::Each;

class BaselinesTest : public RunsTest {
 protected:
  /// Two clients who give the same features opposite labels.
  void write_opposites(const std::string& clients = "ab") {
    std::string csv = "owner,x,label\n";
    for (const char client : clients) {
      for (int row = 0; row < 40; ++row)
        csv += fmt::format("{},{},{}\n", client, row % 2 * 2 - 1, (row + client) % 2);
    }
    write_file(folder_ / "table.csv", csv);
    file_ = folder_ / "table.toml";
    write_file(file_, R"(rounds = 3
data = { format = "csv", path = "table.csv", test_path = "table.csv", client_column = "owner" }
model.layers = [{ kind = "dense", units = 2 }]
train = { batch_size = 4, client_optimizer = { learning_rate = 0.5 } }
)");
  }
  report::RunResults read_run(const char* name = "run") const {
    return report::read_results({folder_ / name}).at(0).runs.at(0);
  }
  Value weights_after(const Overrides& overrides) const {
    Training training(read_experiment(file_, overrides), 2);
    while (!training.is_finished()) training.run_round();
    return training.weights();
  }
};

void expect_near(const Value& first, const Value& second) {
  ASSERT_EQ(first.size(), second.size());
  for (size_t index = 0; index < first.size(); ++index) {
    EXPECT_THAT(first[index].tensor().to_vector<float>(),
                testing::Pointwise(testing::FloatNear(1e-5),
                                   second[first.name(index)].tensor().to_vector<float>()));
  }
}

TEST_F(BaselinesTest, LocalClientsLearnWhatNoSharedModelCan) {
  write_opposites();
  run({}, {.folder = "shared"});
  EXPECT_EQ(read_run("shared").columns.at("test_accuracy").back(), 0.5);
  run({"train.algorithm=local"});
  const report::RunResults local = read_run();
  EXPECT_EQ(local.columns.at("test_accuracy").back(), 1);
  EXPECT_EQ(local.clients.at("test").entries.size(), 2U);
  EXPECT_THAT(local.columns.at("bytes_up"), Each(0));
  EXPECT_THAT(local.columns.at("bytes_down"), Each(0));
  EXPECT_THAT(warnings_.str(), HasSubstr("model.safetensors gets only the server's weights"));
  for (const fs::path& data : {fs::path(), folder_ / "table.csv"}) {
    EXPECT_EQ(evaluate_model({.source = folder_ / "run", .data = data}, false, warnings_)
                  .metrics["test_accuracy"],
              1);
  }
}

TEST_F(BaselinesTest, ALocalModelIsWhatItsClientWouldTrainAlone) {
  write_opposites();
  const Overrides local = {"train.algorithm=local"};
  run(local);
  const fs::path own = folder_ / "b.safetensors";
  export_model({folder_ / "run"}, "b", own);
  EXPECT_THAT(
      predict_with_model({.source = folder_ / "run", .model = own, .data = folder_ / "table.csv"},
                         false, warnings_),
      HasSubstr("\n41,\"b\",0,0.9"));
  EXPECT_THAT(message_of([&] {
                predict_with_model({.source = folder_ / "run", .data = folder_ / "table.csv"},
                                   false, warnings_);
              }),
              HasSubstr("export --client"));
  EXPECT_THAT(message_of([&] { export_model({folder_ / "run"}, "z", own); }),
              HasSubstr(R"(no client "z")"));
  write_opposites("b");
  expect_near(weights_after({}), read_model(own));
}

TEST_F(BaselinesTest, EachLocalModelMeetsAllOfACommonTestSet) {
  Training training(read_experiment(file_, {"train.algorithm=local", "rounds=1"}), 2);
  const RoundResult result = training.run_round();
  ASSERT_EQ(result.clients.size(), 10U);
  std::set<double> losses;
  double mean = 0;
  for (const ClientMetrics& client : result.clients) {
    EXPECT_EQ(client.metrics["examples"], 61);
    losses.insert(*client.metrics["loss"]);
    mean += *client.metrics["loss"] / 10;
  }
  EXPECT_EQ(losses.size(), 7U) << "six have trained, and four have the first model";
  EXPECT_NEAR(*result.metrics["test_loss"], mean, 1e-5);
}

TEST_F(BaselinesTest, CentralIsGradientDescentOnAllExamples) {
  const Overrides full = {"train.batch_size=full", "train.clients_per_round=10"};
  // The server's momentum goes on from round to round, as the baseline's must.
  expect_near(
      weights_after(full +
                    Overrides{"train.algorithm=central", "train.client_optimizer.momentum=0.9"}),
      weights_after(full + Overrides{"train.algorithm=fed_sgd",
                                     "train.server_optimizer={learning_rate=0.2,momentum=0.9}"}));
}

TEST_F(BaselinesTest, ALocalOptimizerKeepsItsState) {
  write_opposites("b");
  const Overrides momentum = {"train.batch_size=full", "train.client_optimizer.momentum=0.9"};
  run(momentum + Overrides{"train.algorithm=local"});
  export_model({folder_ / "run"}, "b", folder_ / "b.safetensors");
  expect_near(weights_after(momentum + Overrides{"rounds=1", "train.local_epochs=3"}),
              read_model(folder_ / "b.safetensors"));
}

TEST_F(BaselinesTest, ACentralRoundHasACohortsShareOfTheExamples) {
  run({"train.algorithm=central"});
  const report::RunResults central = read_run();
  EXPECT_THAT(central.columns.at("examples"), testing::ElementsAre(121, 122, 122, 122, 122));
  EXPECT_GT(central.columns.at("test_accuracy").back(), 0.95);
  run({"train.algorithm=central", "train.local_steps=2"});
  EXPECT_THAT(read_run().columns.at("examples"), Each(6 * 2 * 8));
}

TEST_F(BaselinesTest, TheyTakeAnyModelAndResume) {
  for (const char* algorithm : {"train.algorithm=local", "train.algorithm=central"}) {
    for (const Overrides& model :
         std::vector<Overrides>{{"model={path='" HANSA_SAMPLES "/keras.hansa'}"},
                                {"model.layers=[{kind='flatten'},{kind='batch_norm'},{kind='"
                                 "dropout',rate=0.1},{kind='dense',units=4}]",
                                 "train.frozen=['dense.bias']", "evaluate.metrics=['f1']",
                                 "train.client_optimizer={kind='adam',learning_rate=0.05,schedule={"
                                 "kind='inverse_sqrt'}}"}}) {
      SCOPED_TRACE(algorithm + model.front());
      const Overrides settings = model + Overrides{algorithm};
      run(settings, {.stop_after = 3});
      resume(settings);
      EXPECT_GT(read_run().columns.at("test_accuracy").back(), 0.8);
      run_experiment(read_experiment(folder_ / "run/resolved.toml"), {folder_ / "again", 1}, out_,
                     warnings_);
      EXPECT_TRUE(results() == results("again"));
    }
  }
}

TEST_F(BaselinesTest, TheySitInASweepWithAnAlgorithmThatHasAServer) {
  run_sweep({.file = file_,
             .overrides = {"train.server_optimizer.momentum=0.5"},
             .grid = {"train.algorithm=fed_avg,local,central"}},
            {folder_ / "sweep", 2}, out_, warnings_);
  EXPECT_THAT(warnings_.str(),
              HasSubstr("train.algorithm=local runs without train.server_optimizer"));
  EXPECT_THAT(read("sweep/train.algorithm=fed_avg/seed=3/resolved.toml"),
              HasSubstr("momentum = 0.5"));
  EXPECT_EQ(report::read_results({folder_ / "sweep"}).size(), 3U);
}

TEST_F(BaselinesTest, ASweepGivesEachAlgorithmItsOwnKeys) {
  const auto sweep = [&](const char* algorithms) {
    run_sweep({.file = file_,
               .overrides = {"rounds=1", "train.alpha=0.1", "train.weighting=examples"},
               .grid = {algorithms, "train.proximal_strength=0.25,0.5"}},
              {folder_ / "sweep", 2}, out_, warnings_);
  };
  EXPECT_THAT(message_of([&] { sweep("train.algorithm=fed_avg,fed_prox"); }),
              HasSubstr("train.alpha: none of the sweep's algorithms"));
  EXPECT_THAT(message_of([&] { sweep("train.algorithm=fed_prox,fed_din"); }), HasSubstr("fed_dyn"));
  EXPECT_FALSE(fs::exists(folder_ / "sweep"));
  sweep("train.algorithm=fed_prox,fed_dyn");
  EXPECT_THAT(warnings_.str(),
              HasSubstr("=fed_dyn runs without train.weighting, train.proximal_strength"));
  EXPECT_THAT(read("sweep/train.algorithm=fed_dyn/seed=3/resolved.toml"), HasSubstr("alpha = 0.1"));
  EXPECT_THAT(
      read("sweep/train.algorithm=fed_prox,train.proximal_strength=0.5/seed=3/resolved.toml"),
      HasSubstr("proximal_strength = 0.5"));
  EXPECT_EQ(report::read_results({folder_ / "sweep"}).size(), 3U);
}

TEST_F(BaselinesTest, WhatCannotApplyIsRefused) {
  const auto refusal = [&](const char* algorithm, const char* setting) {
    return message_of([&] { run({fmt::format("train.algorithm={}", algorithm), setting}); });
  };
  for (const char* algorithm : {"local", "central"}) {
    for (const char* setting : {"train.server_optimizer.kind=adam", "train.aggregator=median",
                                "train.weighting=uniform", "train.local=['dense']"})
      EXPECT_THAT(refusal(algorithm, setting), HasSubstr("has no effect on"));
    EXPECT_THAT(refusal(algorithm, "privacy={clip_norm=1,noise_multiplier=1}"),
                HasSubstr("cannot go with [privacy]"));
  }
  EXPECT_THAT(refusal("central", "train.sampling=cyclic"), HasSubstr("has no effect on central"));
  EXPECT_THAT(refusal("central", "simulate.dropout=0.5"), HasSubstr("no clients to lose"));
  EXPECT_THAT(refusal("local", "evaluate.personalize={}"), HasSubstr("a model of its own"));
  EXPECT_FALSE(fs::exists(folder_ / "run"));
}

TEST_F(BaselinesTest, FedEvalHasARowForEachClientUnlessItIsToldNotTo) {
  const Experiment experiment = read_experiment(file_, {"train.algorithm=fed_eval"});
  const RoundResult result = Training(experiment, 2).run_round();
  ASSERT_EQ(result.clients.size(), 6U);
  double total = 0;
  for (const ClientMetrics& client : result.clients)
    total += *client.metrics["loss"] * *client.metrics["examples"];
  EXPECT_NEAR(total / *result.metrics["examples"], *result.metrics["train_loss"], 1e-5);

  const Experiment first = with_first_defaults(experiment);
  EXPECT_FALSE(first.settings.resolved()["train"]["per_client_metrics"].boolean());
  EXPECT_TRUE(Training(first, 2).run_round().clients.empty());
  run({"train.algorithm=fed_eval", "train.per_client_metrics=false"});
  EXPECT_FALSE(fs::exists(folder_ / "run/client_metrics.train.csv"));
}

}  // namespace
}  // namespace hansa::program
