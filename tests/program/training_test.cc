#include "hansa/program/training.h"

#include <gmock/gmock.h>

#include <cmath>

#include "hansa/data/idx_folder.h"
#include "hansa/run/sampling.h"
#include "tests/program/quarters.h"

namespace hansa::program {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;
using Overrides = std::vector<std::string>;

constexpr const char* kSoftmaxRegression = "model.layers=[{kind='flatten'},{kind='dense',units=4}]";

std::vector<double> parameters(const Training& training) {
  std::vector<double> all;
  const Value weights = training.weights();
  for (size_t index = 0; index < weights.size(); ++index) {
    const std::span values = weights[index].tensor().values<float>();
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

struct Reference {
  struct {
    double loss = 0;
    double accuracy = 0;
  } metrics;
  std::vector<double> gradient;
};

/// Softmax regression over a whole table, in plain loops. The parameters are the kernel's 64 rows
/// and then the bias, which acts as the row of a pixel that is always 1.
Reference softmax_regression(const std::vector<double>& parameters, const data::Table& table) {
  Reference result{{}, std::vector<double>(parameters.size())};
  const double share = 1.0 / static_cast<double>(table.size());
  for (int64_t row = 0; row < table.size(); ++row) {
    const uint8_t* pixels = table["x"].values.data<uint8_t>() + 64 * row;
    const auto input = [&](size_t index) {
      const size_t pixel = index / 4;
      return pixel < 64 ? pixels[pixel] / 255.0 : 1.0;
    };
    const size_t label = table["y"].values.data<int32_t>()[row];
    std::vector<double> logits(4);
    for (size_t i = 0; i < parameters.size(); ++i) logits[i % 4] += input(i) * parameters[i];
    double total = 0;
    for (const double logit : logits) total += std::exp(logit);
    result.metrics.loss += share * (std::log(total) - logits[label]);
    if (logits[label] == *std::max_element(logits.begin(), logits.end())) {
      result.metrics.accuracy += share;
    }
    for (size_t i = 0; i < parameters.size(); ++i) {
      const double error = std::exp(logits[i % 4]) / total - (i % 4 == label ? 1 : 0);
      result.gradient[i] += share * input(i) * error;
    }
  }
  return result;
}

class TrainingTest : public QuartersTest {
 protected:
  std::vector<double> trained(const Overrides& overrides) const {
    Training training(read(overrides), 2);
    while (!training.is_finished()) training.run_round();
    return parameters(training);
  }
};

// With everyone in the cohort and one batch each, weighted FedAvg is gradient descent on all the
// data. 150 clients have one or two examples, and of 300 some have none.
TEST_F(TrainingTest, OneBatchPerClientIsGradientDescent) {
  test::write_quarters(folder_ / "data", 203, 617);
  for (const std::string clients : {"1", "150", "300"}) {
    SCOPED_TRACE(clients);
    const Experiment experiment =
        read({kSoftmaxRegression, "data.partition.clients=" + clients,
              "train.clients_per_round=" + clients, "train.batch_size=1000", "evaluate.every=1",
              "train.server_optimizer.learning_rate=0.5"});
    const data::Splits splits = data::read_idx_folder(folder_ / "data");
    Training training(experiment, 2);
    std::vector<double> expected = parameters(training);
    const Reference before = softmax_regression(expected, *splits.train);
    for (size_t i = 0; i < expected.size(); ++i) expected[i] -= 0.5 * 0.2 * before.gradient[i];
    const Reference after = softmax_regression(expected, *splits.test);

    const RoundResult result = training.run_round();
    EXPECT_THAT(parameters(training), Pointwise(DoubleNear(1e-6), expected));
    EXPECT_NEAR(*result.metrics["train_loss"], before.metrics.loss, 1e-5);
    EXPECT_NEAR(*result.metrics["train_accuracy"], before.metrics.accuracy, 1e-6);
    EXPECT_NEAR(*result.metrics["test_loss"], after.metrics.loss, 1e-5);
    EXPECT_NEAR(*result.metrics["test_accuracy"], after.metrics.accuracy, 1e-6);
    EXPECT_TRUE(result.rejected.empty());
  }
}

TEST_F(TrainingTest, EvaluatesWhenDueAndAfterTheLastRound) {
  const auto evaluated = [&](const Overrides& overrides) {
    std::vector<int64_t> rounds;
    for (Training training(read(overrides), 1); !training.is_finished();) {
      if (const RoundResult result = training.run_round(); result.metrics["test_loss"])
        rounds.push_back(result.round);
    }
    return rounds;
  };
  EXPECT_THAT(evaluated({}), ElementsAre(2, 4, 5));
  EXPECT_THAT(evaluated({"evaluate.every=9"}), ElementsAre(5));
  std::filesystem::remove(folder_ / "data/t10k-images-idx3-ubyte");
  EXPECT_THAT(evaluated({"evaluate.every=0"}), ElementsAre());
}

TEST_F(TrainingTest, EvaluationDoesNotChangeWhatDropoutDraws) {
  const std::string layers =
      "model.layers=[{kind='flatten'},{kind='dropout',rate=0.5},{kind='dense',units=4}]";
  EXPECT_EQ(trained({layers, "evaluate.every=1"}), trained({layers, "evaluate.every=0"}));
}

TEST_F(TrainingTest, EverySettingTakesEffect) {
  std::vector<std::vector<double>> seen = {trained({})};
  for (const std::string override :
       {"seed=4",
        "rounds=6",
        "data.partition.kind=shards",
        "model.layers[1].activation=linear",
        "model.layers[1].activation=tanh",
        "model.layers[1].activation=sigmoid",
        "train.clients_per_round=5",
        "train.local_epochs=2",
        "train.batch_size=7",
        "train.client_optimizer.momentum=0.5",
        "train.server_optimizer.momentum=0.5",
        "train.client_optimizer={kind='adam'}",
        "train.server_optimizer={kind='adam'}",
        "train.server_optimizer={kind='adam',learning_rate=0.5}",
        "train.server_optimizer={kind='adam',beta_1=0.5}",
        "train.server_optimizer={kind='adam',beta_2=0.5}",
        "train.server_optimizer={kind='adam',epsilon=0.5}",
        "train.server_optimizer={kind='adamw'}",
        "train.server_optimizer={kind='yogi'}",
        "train.server_optimizer={kind='adagrad'}",
        "train.server_optimizer={kind='rmsprop'}",
        "train.client_optimizer.weight_decay=0.1",
        "train.client_optimizer.clip_norm=0.1",
        "train.client_optimizer.schedule={kind='exponential',decay=0.5}",
        "train.client_optimizer.schedule={kind='cosine',rounds=5}",
        "train.server_optimizer.schedule={kind='inverse_sqrt'}",
        "train.server_optimizer.schedule={warmup_rounds=3}",
        "train.local_steps=2",
        "train.batch_size=full",
        "train.augment.crop=1",
        "train.augment.flip=true",
        "train.sampling=poisson",
        "train.frozen=['dense']",
        "train.local=['*.bias']",
        "train.aggregator=median",
        "train.algorithm=fed_prox",
        "train.algorithm=fed_sgd",
        "train.algorithm=scaffold",
        "train.algorithm=fed_eval",
        "simulate.dropout=0.5",
        "simulate.attack.fraction=0.2"}) {
    std::vector<double> weights = trained({override});
    EXPECT_EQ(std::count(seen.begin(), seen.end(), weights), 0) << override;
    seen.push_back(std::move(weights));
  }
}

TEST_F(TrainingTest, RejectedClientsAreNamedByIdAndChangeNothing) {
  Training training(read({"train.client_optimizer.learning_rate=1e38", "train.local_epochs=3",
                          "train.batch_size=1", "model.layers[1].activation=linear"}),
                    2);
  const std::vector<double> before = parameters(training);
  std::vector<std::string> ids;
  for (const size_t client : sample_cohort(10, 6, 3, 1)) ids.push_back(std::to_string(client));
  EXPECT_EQ(training.run_round().rejected, ids);
  EXPECT_EQ(parameters(training), before);
}

TEST_F(TrainingTest, ACohortWithNoExamplesChangesNothing) {
  Training training(read({"data.partition.clients=1000000", "train.clients_per_round=2"}), 2);
  const std::vector<double> before = parameters(training);
  const RoundResult result = training.run_round();
  EXPECT_FALSE(result.metrics["train_loss"].has_value());
  EXPECT_FALSE(result.update_refused);
  EXPECT_TRUE(result.empty);
  EXPECT_EQ(result.metrics["degenerate"], 1);
  EXPECT_EQ(parameters(training), before);
}

}  // namespace
}  // namespace hansa::program
