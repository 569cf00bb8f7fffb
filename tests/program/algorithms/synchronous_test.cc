// What an experiment can ask of training beyond plain FedAvg.
#include <gmock/gmock.h>

#include <cmath>

#include "hansa/program/training.h"
#include "tests/program/quarters.h"
#include "tests/support/messages.h"

namespace hansa::program {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Overrides = std::vector<std::string>;

constexpr double kModelBytes = 4 * (65 * 16 + 17 * 4);
constexpr const char* kPrivacy = "privacy={clip_norm=1.0,noise_multiplier=1.0,delta=1e-5}";
constexpr const char* kBatchNorm =
    "model.layers=[{kind='flatten'},{kind='batch_norm'},{kind='dense',units=4}]";

class AlgorithmsTest : public QuartersTest {
 protected:
  RoundResult last_round(const Overrides& overrides) const {
    Training training(read(overrides), 2);
    RoundResult result;
    while (!training.is_finished()) result = training.run_round();
    return result;
  }

  std::string refusal(const Overrides& overrides) const {
    return test::message_of<Error>([&] { const Training training(read(overrides), 1); });
  }
};

bool same_weights(const Training& a, const Training& b) {
  const Type type = type_of(a.weights());
  return std::ranges::equal(flatten(a.weights(), type), flatten(b.weights(), type), identical);
}

TEST_F(AlgorithmsTest, EachLearnsAndGoesOnFromItsState) {
  for (const std::string name : {"fed_avg", "fed_prox", "fed_sgd", "mime_lite", "scaffold"}) {
    SCOPED_TRACE(name);
    const Experiment experiment =
        read({"train.algorithm=" + name, "rounds=30", "train.client_optimizer.learning_rate=0.1",
              "train.client_optimizer.momentum=0.3", "train.server_optimizer.learning_rate=0.5"});
    Training first(experiment, 1);
    while (first.rounds_done() < 3) first.run_round();
    Training second(experiment, 3);
    second.restore(3, first.state());
    if (const ClientStateStore* store = first.client_states()) {
      for (const std::string& id : store->ids()) second.client_states()->stage(id, store->get(id));
      second.client_states()->commit();
    }
    while (!first.is_finished()) {
      first.run_round();
      second.run_round();
    }
    EXPECT_TRUE(same_weights(first, second));
    EXPECT_GT(first.evaluate().metrics["test_accuracy"], 0.95);
  }
}

TEST_F(AlgorithmsTest, CountsTheBytesOfWhatIsSent) {
  const Metrics plain = last_round({}).metrics;
  EXPECT_NEAR(*plain["bytes_down"] / 6, kModelBytes, 16);
  EXPECT_NEAR(*plain["bytes_up"] / 6, kModelBytes, 40);
  EXPECT_NEAR(*last_round({"train.frozen=['dense']"}).metrics["bytes_up"] / 6, 4 * 17 * 4, 40);
  EXPECT_NEAR(*last_round({"train.algorithm=scaffold"}).metrics["bytes_up"] / 6, 2 * kModelBytes,
              40);
}

TEST_F(AlgorithmsTest, GivesEachClientsMetrics) {
  const RoundResult result =
      last_round({"train.per_client_metrics=true", "evaluate.train_clients=10"});
  double loss = 0;
  int evaluated = 0;
  for (const ClientMetrics& client : result.clients) {
    if (client.split == "train") loss += *client.metrics["loss"] * *client.metrics["examples"];
    if (client.split == "own_data") ++evaluated;
  }
  EXPECT_NEAR(loss / *result.metrics["examples"], *result.metrics["train_loss"], 1e-9);
  EXPECT_EQ(evaluated, 10);
  EXPECT_TRUE(last_round({"evaluate.per_client=never"}).clients.empty());
}

TEST_F(AlgorithmsTest, LocalTensorsFitEachClient) {
  const RoundResult result =
      last_round({"data.partition={kind='shards',clients=4,shards_per_client=1}",
                  "train.clients_per_round=4", "train.local=['dense_1']"});
  ASSERT_EQ(result.clients.size(), 4U);
  for (const ClientMetrics& client : result.clients) EXPECT_GT(client.metrics["accuracy"], 0.95);
  EXPECT_LT(result.metrics["test_accuracy"], 0.8);
}

TEST_F(AlgorithmsTest, RobustRulesWithstandAnAttackThatTheMeanDoesNot) {
  const auto accuracy = [&](const std::string& aggregator) {
    return last_round({"rounds=15", "train.clients_per_round=10", "train.aggregator=" + aggregator,
                       "simulate.attack={fraction=0.2,scale=-10}"})
        .metrics["test_accuracy"];
  };
  EXPECT_LT(accuracy("mean"), 0.5);
  EXPECT_GT(accuracy("median"), 0.95);
}

TEST_F(AlgorithmsTest, APrivateRunSpendsEpsilonEveryRound) {
  Training training(read({kPrivacy, "train.sampling=poisson"}), 2);
  const double first = training.run_round().metrics["epsilon"].value();
  const double second = training.run_round().metrics["epsilon"].value();
  EXPECT_GT(first, 0);
  EXPECT_GT(second, first);

  Training replayed(read({kPrivacy, "train.sampling=poisson"}), 2);
  replayed.set_lost_rounds(1);
  EXPECT_EQ(replayed.run_round().metrics["epsilon"], second);
}

TEST_F(AlgorithmsTest, RefusesWhatWouldVoidTheGuarantee) {
  EXPECT_THAT(refusal({kPrivacy}), HasSubstr("poisson"));
  const auto with = [&](const std::string& override) {
    return refusal({kPrivacy, "train.sampling=poisson", override});
  };
  EXPECT_THAT(with("train.weighting=examples"), HasSubstr("set it to \"uniform\""));
  EXPECT_THAT(with("train.aggregator=median"), HasSubstr("train.aggregator"));
  EXPECT_THAT(with("train.algorithm=scaffold"), HasSubstr("bypass the noise"));
  EXPECT_THAT(with(kBatchNorm), AllOf(HasSubstr("bypass"), HasSubstr("group norm")));
  EXPECT_TRUE(std::isfinite(
      *last_round({kPrivacy, "train.sampling=poisson", kBatchNorm, "train.frozen=['*.moving_*']"})
           .metrics["test_loss"]));
}

TEST_F(AlgorithmsTest, RefusesRolesThatMakeNoSense) {
  EXPECT_THAT(refusal({"train.frozen=['*']"}), HasSubstr("nothing to train"));
  EXPECT_THAT(refusal({"train.local=['dense.kernal']"}), HasSubstr("mean 'dense.kernel'"));
  EXPECT_THAT(refusal({"train.local=['dense']", "train.frozen=['*.bias']"}), HasSubstr("both"));
}

TEST_F(AlgorithmsTest, TakesWeightsOnlyOfItsOwnModel) {
  Training trained(read(), 1);
  trained.run_round();
  Training fresh(read({"seed=9"}), 1);
  fresh.set_weights(trained.weights());
  EXPECT_TRUE(same_weights(trained, fresh));
  const Tensor images = Tensor::full(DType::kFloat32, {3, 8, 8, 1}, 0.5);
  EXPECT_TRUE(identical(fresh.predict(images), trained.predict(images)));
  Training wider(read({"model.layers[1].units=17"}), 1);
  EXPECT_THAT(test::message_of([&] { wider.set_weights(trained.weights()); }),
              HasSubstr("'dense.kernel' is float32[64,16], but the model's is float32[64,17]"));
}

}  // namespace
}  // namespace hansa::program
