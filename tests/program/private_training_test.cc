// What the guarantee of docs/privacy.md rests on, from the experiment file to the weights.
#include <gmock/gmock.h>

#include "hansa/program/training.h"
#include "tests/privacy/moments.h"
#include "tests/program/quarters.h"

namespace hansa::program {
namespace {

using Overrides = std::vector<std::string>;
using Floats = std::vector<float>;

class PrivateTrainingTest : public QuartersTest {
 protected:
  Experiment with_privacy(Overrides more) const {
    more.insert(more.begin(), {"privacy={clip_norm=0.5,noise_multiplier=60,seed=1}",
                               "train.sampling=poisson", "train.clients_per_round=2", "rounds=20"});
    return read(more);
  }
};

Floats weights_of(const Training& training) {
  const Value weights = training.weights();
  Floats all;
  for (const Tensor& tensor : flatten(weights, type_of(weights)))
    all.insert(all.end(), tensor.data<float>(), tensor.data<float>() + tensor.size());
  return all;
}

test::Moments change_between(const Floats& before, const Floats& after) {
  test::Moments change;
  for (size_t i = 0; i < before.size(); ++i) change.add(after[i] - before[i]);
  return change;
}

TEST_F(PrivateTrainingTest, EveryRoundAddsTheStatedNoiseWhoeverTakesPart) {
  for (const Overrides& algorithm :
       {Overrides{"train.algorithm=fed_avg", "simulate.dropout=0.3"},
        Overrides{"train.algorithm=fed_prox", "train.aggregator={kind='clip',norm=0.1}"},
        Overrides{"train.algorithm=fed_sgd"}}) {
    Training training(with_privacy(algorithm), 2);
    int empty_rounds = 0;
    while (!training.is_finished()) {
      const Floats before = weights_of(training);
      empty_rounds += training.run_round().empty ? 1 : 0;
      EXPECT_NEAR(change_between(before, weights_of(training)).stddev(), 60 * 0.5 / 2, 1.5);
    }
    EXPECT_GT(empty_rounds, 0);
  }
}

TEST_F(PrivateTrainingTest, ReconstructionAddsNoiseToWhatIsSent) {
  Training training(with_privacy({"train.algorithm=fed_recon", "train.local=['dense_1.bias']"}), 2);
  const Floats before = weights_of(training);
  training.run_round();
  EXPECT_NEAR(change_between(before, weights_of(training)).stddev(), 15, 1.5);
}

TEST_F(PrivateTrainingTest, AHostileClientMovesTheModelByAtMostItsClip) {
  for (const std::string scale : {"1e6", "1e30"}) {
    Training training(with_privacy({"privacy.noise_multiplier=0", "train.sampling=cyclic",
                                    "train.clients_per_round=1",
                                    "simulate.attack={fraction=1,scale=" + scale + "}"}),
                      2);
    const Floats before = weights_of(training);
    training.run_round();
    const test::Moments change = change_between(before, weights_of(training));
    const double norm = std::hypot(change.mean(), change.stddev()) * std::sqrt(before.size());
    EXPECT_NEAR(norm, scale == "1e6" ? 0.5 : 0, 1e-5);
  }
}

TEST_F(PrivateTrainingTest, RunsRepeatOnlyWithAPrivacySeed) {
  for (const std::string mechanism : {"gaussian", "adaptive", "tree"}) {
    const std::string sampling = mechanism == "tree" ? "cyclic" : "poisson";
    Overrides settings = {"privacy={clip_norm=1,noise_multiplier=0.1}", "rounds=6",
                          "privacy.mechanism=" + mechanism, "train.sampling=" + sampling};
    const auto finish = [](Training&& training) {
      while (!training.is_finished()) training.run_round();
      return weights_of(training);
    };
    EXPECT_NE(finish(Training(with_privacy(settings), 2)),
              finish(Training(with_privacy(settings), 2)));

    settings.emplace_back("privacy.seed=7");
    Training broken(with_privacy(settings), 1);
    EXPECT_THAT(broken.warnings(), testing::ElementsAre(testing::HasSubstr("remove the noise")));
    while (broken.rounds_done() < 3) broken.run_round();
    Training resumed(with_privacy(settings), 3);
    resumed.restore(3, broken.state());
    EXPECT_EQ(finish(std::move(resumed)), finish(Training(with_privacy(settings), 2))) << mechanism;
  }
}

}  // namespace
}  // namespace hansa::program
