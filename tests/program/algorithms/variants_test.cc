// FedBuff, reconstruction, k-means and personalisation, from an experiment file.
#include <cmath>

#include "hansa/program/training.h"
#include "tests/program/quarters.h"
#include "tests/support/messages.h"

namespace hansa::program {
namespace {

using test::message_of;
using testing::HasSubstr;
using Overrides = std::vector<std::string>;

const Overrides kFedBuff = {"train.algorithm=fed_buff", "train.concurrency=6",
                            "train.buffer_size=3"};
const Overrides kFedRecon = {"train.algorithm=fed_recon", "train.local=['dense_1.bias']"};
const Overrides kKMeans = {"train.algorithm=kmeans", "train.initial_centroids=examples",
                           "train.clusters=12"};

Overrides operator+(Overrides first, const Overrides& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<RoundResult> finish(Training& training) {
  std::vector<RoundResult> rounds;
  while (!training.is_finished()) rounds.push_back(training.run_round());
  return rounds;
}

bool same_weights(const Training& a, const Training& b) {
  const Type type = type_of(a.weights());
  return std::ranges::equal(flatten(a.weights(), type), flatten(b.weights(), type), identical);
}

double metric(const RoundResult& round, std::string_view name) {
  return round.metrics[name].value_or(std::nan(""));
}

class Algorithms : public QuartersTest {
 protected:
  std::vector<RoundResult> run(const Overrides& overrides) const {
    Training training(read(overrides));
    return finish(training);
  }
  std::string refusal(const Overrides& overrides) const {
    return message_of([&] { run(overrides); });
  }
};

TEST_F(Algorithms, ResumeToTheSameBitsAtAnyThreadCount) {
  for (const Overrides& overrides :
       {kFedBuff + Overrides{"simulate.dropout=0.3", "train.local=['dense_1']"}, kFedRecon,
        kKMeans}) {
    Training unbroken(read(overrides), 1);
    finish(unbroken);
    Training first(read(overrides), 3);
    first.run_round();
    first.run_round();
    EXPECT_THROW(first.run_round([](size_t, size_t) { throw ValueError("stop"); }), ValueError);

    Training second(read(overrides), 2);
    second.restore(first.rounds_done(), first.state());
    if (ClientStateStore* store = first.client_states()) {
      for (const std::string& id : store->ids()) second.client_states()->stage(id, store->get(id));
      second.client_states()->commit();
    }
    finish(second);
    EXPECT_TRUE(same_weights(unbroken, second)) << overrides[0];
  }
}

TEST_F(Algorithms, FedBuffLearnsFromStaleUpdatesInLessVirtualTime) {
  const Overrides slow = {"rounds=20", "simulate.speed_spread=1", "train.clients_per_round=3"};
  double buffered = 0;
  double synchronous = 0;
  double staleness = 0;
  const std::vector<RoundResult> rounds = run(kFedBuff + slow);
  for (const RoundResult& round : rounds) {
    buffered += metric(round, "virtual_seconds");
    staleness += metric(round, "staleness") / 20;
    EXPECT_EQ(metric(round, "clients"), 3);
  }
  for (const RoundResult& round : run(slow)) synchronous += metric(round, "virtual_seconds");
  EXPECT_GT(metric(rounds.back(), "test_accuracy"), 0.95);
  EXPECT_GT(staleness, 0.5);
  EXPECT_LT(buffered, 0.6 * synchronous);
  // Six are sent off, and two more take the places of the first to report.
  EXPECT_EQ(metric(rounds[0], "bytes_down"), 8 * 4 * (65 * 16 + 17 * 4));
}

TEST_F(Algorithms, FedBuffWithEveryoneInStepIsFedAvg) {
  const Overrides all = {"train.clients_per_round=10", "simulate.speed_spread=0"};
  const RoundResult buffered = run(all + Overrides{"train.algorithm=fed_buff"}).back();
  EXPECT_EQ(metric(buffered, "staleness"), 0);
  EXPECT_NEAR(metric(buffered, "test_loss"), metric(run(all).back(), "test_loss"), 1e-5);
}

TEST_F(Algorithms, FlagARoundInWhichNobodyReportsOrAllDiverge) {
  const Overrides late = {"rounds=1", "simulate.deadline=1e-6"};
  const Overrides wild = {"rounds=1", "train.client_optimizer.learning_rate=1e38",
                          "train.local_epochs=3"};
  for (const Overrides& overrides :
       {kFedBuff + late, kFedRecon + late, kKMeans + late, kFedBuff + wild, kFedRecon + wild}) {
    Training training(read(overrides));
    EXPECT_EQ(metric(training.run_round(), "degenerate"), 1) << overrides[0];
    EXPECT_TRUE(same_weights(training, Training(read(overrides)))) << overrides[0];
  }
}

TEST_F(Algorithms, FedReconLearnsWithoutSendingLocalTensors) {
  Training training(read({"train.algorithm=fed_recon", "train.local=['dense_1']", "rounds=40",
                          "train.reconstruction.epochs=20"}));
  const double before = metric(training.evaluate(), "test_loss");
  const RoundResult last = finish(training).back();
  EXPECT_LT(metric(last, "test_loss"), 0.5 * before);
  EXPECT_GT(metric(last, "test_accuracy"), 0.9);
  EXPECT_EQ(metric(last, "bytes_down"), 6 * 4 * 65 * 16);
  EXPECT_EQ(metric(run(kFedRecon + Overrides{"train.local_steps=5", "train.batch_size=2"})[0],
                   "examples"),
            6 * 5 * 2);
}

TEST_F(Algorithms, KMeansFindsTheClasses) {
  Training training(read(kKMeans + Overrides{"evaluate.every=1"}));
  const double before = metric(training.evaluate(), "test_loss");
  EXPECT_LT(metric(finish(training).back(), "test_loss"), 0.7 * before);
  const data::Examples examples = training.data().train->load(0);
  const std::vector<Tensor> batch = read_all(*data::make_batches(examples, {.batch_size = 0}))[0];
  const Tensor clusters = training.predict(batch[0]);
  std::map<int32_t, int32_t> class_of;
  for (size_t row = 0; row < clusters.size(); ++row) {
    const int32_t label = batch[1].data<int32_t>()[row];
    EXPECT_EQ(class_of.emplace(clusters.data<int32_t>()[row], label).first->second, label);
  }
}

TEST_F(Algorithms, FineTuningHelpsClientsWhoseDataIsSkewed) {
  for (const Overrides& algorithm : {Overrides(), kFedBuff, kFedRecon}) {
    const std::vector<RoundResult> rounds =
        run(algorithm + Overrides{"rounds=2",
                                  "data.partition={kind='shards',clients=10,shards_per_client=1}",
                                  "data.validation_clients=3", "evaluate.personalize.epochs=3"});
    EXPECT_FALSE(rounds[0].metrics["personalized_loss"]);
    EXPECT_TRUE(std::ranges::equal(rounds[0].metrics.entries, rounds[1].metrics.entries, {},
                                   &Metric::name, &Metric::name));
    EXPECT_LT(metric(rounds[1], "personalized_loss"), 0.5 * metric(rounds[1], "baseline_loss"));
    EXPECT_EQ(metric(rounds[1], "personalized_diverged"), 0);
    EXPECT_EQ(std::ranges::count(rounds[1].clients, "personalized", &ClientMetrics::split), 3);
  }
  EXPECT_THAT(Training(read({"evaluate.personalize={}"})).warnings().at(0),
              HasSubstr("examples that were trained on"));
}

TEST_F(Algorithms, RefuseWhatWouldNotWorkAndSayWhatToChange) {
  const Overrides privacy = {"privacy={clip_norm=1,noise_multiplier=1,delta=1e-3}",
                             "train.sampling=poisson"};
  EXPECT_THAT(refusal(kFedBuff + privacy), HasSubstr("fed_buff cannot go with [privacy]"));
  EXPECT_THAT(refusal(kKMeans + privacy), HasSubstr("kmeans cannot go with [privacy]"));
  EXPECT_GT(metric(run(kFedRecon + privacy).back(), "epsilon"), 0);
  EXPECT_THAT(refusal(kFedBuff + Overrides{"train.concurrency=11"}),
              HasSubstr("concurrency: expected from 1 to 10"));
  EXPECT_THAT(refusal(kFedBuff + Overrides{"train.sampling=poisson"}),
              HasSubstr("remove this key"));
  EXPECT_THAT(refusal({"train.algorithm=fed_recon"}), HasSubstr("needs train.local"));
  EXPECT_THAT(refusal(kFedRecon + Overrides{"train.local=['*']"}), HasSubstr("nothing to train"));
  EXPECT_THAT(refusal(kFedRecon + Overrides{"train.batch_size=full"}),
              HasSubstr("reconstruction.split = false"));
  EXPECT_THAT(refusal(kKMeans + Overrides{"evaluate.personalize={}"}), HasSubstr("no model"));
  EXPECT_THAT(refusal({"evaluate.personalize.epoch=1"}), HasSubstr("'epochs'"));
}

}  // namespace
}  // namespace hansa::program
