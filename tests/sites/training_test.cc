// Real sites give what a simulation gives.
#include "tests/sites/federation.h"
#include "tests/sites/relay.h"

namespace hansa::sites {
namespace {

using testing::Each;
using TrainingAtSites = FederationTest;

TEST_F(TrainingAtSites, GivesTheFilesOfHansaTrain) {
  set({"model.layers=[{kind='dense',units=24},{kind='dropout',rate=0.3},{kind='dense',units=3}]"});
  Process& coordinator = serve();
  Relay relay(address_);
  for (Process* site : {&join('a', {}, relay.address()), &join('b'), &join('c'), &coordinator})
    ASSERT_EQ(site->exit_code(), 0);

  ASSERT_EQ(start({"train", folder_ / "run/resolved.toml", "--out", folder_ / "alone"}).exit_code(),
            0);
  EXPECT_EQ(test::read_file(folder_ / "run/model.safetensors"),
            test::read_file(folder_ / "alone/model.safetensors"));
  for (const char* name : {"round", "train_loss", "validation_accuracy", "clients", "examples",
                           "bytes_down", "bytes_up", "rejected"}) {
    EXPECT_EQ(column(name), column(name, "alone/metrics.csv")) << name;
  }
  EXPECT_THAT(column("attempts"), Each("1"));

  Process& evaluation = start({"evaluate", folder_ / "run"});
  ASSERT_EQ(evaluation.exit_code(), 0);
  EXPECT_THAT(evaluation.output(), testing::Not(HasSubstr("warning")));

  // The program passed, and none of it could be read.
  const std::string output = coordinator.output();
  const std::string hash = output.substr(output.find("hash is ") + 8, 64);
  const std::string program = test::read_file(folder_ / "a/programs" / (hash + ".pb"));
  EXPECT_THAT(program, HasSubstr("MatMul"));
  EXPECT_GT(relay.recorded().size(), program.size());
  EXPECT_THAT(relay.recorded(), Not(HasSubstr("MatMul")));

  EXPECT_EQ(count_of(audit('a'), R"("event":"loaded")"), 1);
  for (const char* event : {"ran", "sending", "sent"})
    EXPECT_EQ(count_of(audit('a'), fmt::format(R"("event":"{}")", event)), 4) << event;
  for (const std::string& part :
       Words{hash, R"("MatMul")", R"("columns":["p","q","r","s","t","label"])", R"("examples":27)",
             "federated_sum float32[5,24]", "report bool", R"("event":"finished")"}) {
    EXPECT_THAT(audit('a'), HasSubstr(part));
  }
}

TEST_F(TrainingAtSites, StopsEarlyAndKeepsTheBestModel) {
  set({"rounds=50", "evaluate.every=1", "evaluate.best=validation_accuracy",
       "evaluate.patience=2"});
  run_all();
  EXPECT_LT(column("round").size(), 50U);
  ASSERT_EQ(start({"train", folder_ / "run/resolved.toml", "--out", folder_ / "alone", "--set",
                   "evaluate={}", "--set", fmt::format("rounds={}", column("round").size() - 2)})
                .exit_code(),
            0);
  EXPECT_EQ(test::read_file(folder_ / "run/model.safetensors"),
            test::read_file(folder_ / "alone/model.safetensors"));
}

TEST_F(TrainingAtSites, AnEvaluationWithoutMasksHasARowForEachSite) {
  set({"train.algorithm=fed_eval", "rounds=2"});
  run_all();
  EXPECT_EQ(cohorts(), (Cohorts{"abc", "abc"}));
}

TEST_F(TrainingAtSites, NeedsNoDataAtTheCoordinatorAndSendsLargeTensorsInPieces) {
  set({"rounds=2",
       "model.layers=[{kind='dense',units=700},{kind='dense',units=800},{kind='dense',units=3}]"});
  run_all();
  const Value expected = simulate();
  ASSERT_EQ(distance(weights(), expected), 0);

  std::filesystem::rename(folder_ / "run/encoding.json", folder_ / "encoding.json");
  std::filesystem::remove(folder_ / "all.csv");
  std::string file = test::read_file(folder_ / "run/resolved.toml");
  file.erase(file.find("[data]"), file.find("[evaluate]") - file.find("[data]"));
  test::write_file(folder_ / "bare.toml", file + "\n");
  start_afresh();
  Process& coordinator =
      start({"serve", folder_ / "bare.toml", "--listen", "127.0.0.1:0", "--insecure", "--out",
             folder_ / "run", "--set", "sites.encoding=" + (folder_ / "encoding.json").string()});
  ASSERT_TRUE(coordinator.says("without TLS"));
  address_.port = std::stoi(coordinator.output().substr(coordinator.output().find(':') + 1));
  has_tls_ = false;
  const Tap& watcher = tap('a');
  for (Process* site : {&join('a', {}, watcher.address()), &join('b'), &join('c'), &coordinator})
    ASSERT_EQ(site->exit_code(), 0);
  EXPECT_EQ(distance(weights(), expected), 0);
  // 700 x 800 floats are two whole pieces and a part.
  EXPECT_EQ(std::ranges::count(watcher.uploads().at(0).pieces, kPieceBytes, &Tensor::bytes), 2);
}

TEST_F(TrainingAtSites, TakesPrivateCohortsOfAnySize) {
  // Without noise, only the cohorts are secret. About one in three is empty.
  set({"privacy={clip_norm=0.1,noise_multiplier=0,diagnostics=true}", "train.sampling=poisson",
       "rounds=30", "train.clients_per_round=1", "train.per_client_metrics=true"});
  Process& coordinator = serve();
  for (const char site : {'a', 'b', 'c'}) join(site);
  ASSERT_EQ(coordinator.exit_code(), 0);
  EXPECT_EQ(distance(weights(), simulate(cohorts())), 0);
}

TEST_F(TrainingAtSites, NamesNoSiteOfASecretCohort) {
  set({"privacy={clip_norm=0.1,noise_multiplier=1}", "train.sampling=poisson", "rounds=60",
       "train.clients_per_round=2", "sites.patience=2"});
  Process& coordinator = serve();
  join('a');
  join('b');
  join('c', {"policy.ops=[]"});
  ASSERT_EQ(coordinator.exit_code(), 1);
  EXPECT_THAT(coordinator.output(), HasSubstr("because of a site: it declined"));
  EXPECT_THAT(coordinator.output(), HasSubstr("has been without enough sites"));
  EXPECT_THAT(coordinator.output(),
              Not(testing::ContainsRegex("(of|for|without) [abc][:;, ][^s]")));
  EXPECT_THAT(coordinator.output(), Not(HasSubstr("sites that it needs")));
}

struct Variant {
  const char* name;
  Words overrides;
};

class EveryVariant : public FederationTest, public testing::WithParamInterface<Variant> {};

TEST_P(EveryVariant, GivesTheSimulationsModel) {
  set(GetParam().overrides);
  run_all();
  EXPECT_EQ(distance(weights(), simulate()), 0);
}

INSTANTIATE_TEST_SUITE_P(
    , EveryVariant,
    testing::Values(
        Variant{"SampledFedProx",
                {"train.algorithm=fed_prox", "train.clients_per_round=2", "train.local_steps=3"}},
        Variant{
            "MimeLiteWithBatchNorm",
            {"train.algorithm=mime_lite",
             "model.layers=[{kind='dense',units=8},{kind='batch_norm'},{kind='dense',units=3}]"}},
        Variant{"SampledScaffold", {"train.algorithm=scaffold", "train.clients_per_round=2"}},
        Variant{"LocalTensors", {"train.local=['dense_1.bias']"}},
        Variant{"FedRecon", {"train.algorithm=fed_recon", "train.local=['dense_1.bias']"}},
        Variant{"KMeans", {"train={algorithm='kmeans'}"}},
        Variant{"Median", {"train.aggregator=median"}},
        Variant{"RotatedAndQuantized", {"train.aggregator=hadamard"}},
        Variant{"SecureAggregator", {"train.aggregator=secure_aggregator", "sites.secure=true"}}),
    [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace hansa::sites
