#include "hansa/program/experiment.h"

#include <gmock/gmock.h>

#include <set>

#include "hansa/learning/sequential.h"
#include "tests/program/quarters.h"
#include "tests/support/messages.h"

namespace hansa::program {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

class ExperimentTest : public QuartersTest {
 protected:
  std::string refusal(const std::string& override) const {
    return test::message_of([&] { read({override}); });
  }
  Shape output_of(const std::string& layer) const {
    return learning::output_shape({8, 6, 1}, read({"model.layers=[" + layer + "]"}).model.layers);
  }
};

TEST_F(ExperimentTest, ReadsEveryKey) {
  const Experiment experiment = read({"train.local_epochs=4"});
  EXPECT_EQ(experiment.seed, 3U);
  EXPECT_EQ(experiment.rounds, 5);
  EXPECT_EQ(experiment.train.clients_per_round, 6);
  EXPECT_EQ(experiment.train.batching.epochs, 4);
  EXPECT_EQ(experiment.train.batching.batch_size, 8);
  EXPECT_EQ(experiment.evaluate.every, 2);
  EXPECT_EQ(experiment.data.read({}).train->size(), 10U);
}

TEST_F(ExperimentTest, HasDefaults) {
  test::write_file(file_, R"(rounds = 1
    data = { format = "idx", path = "data", partition = { kind = "shards", clients = 2 } }
    model.layers = [{ kind = "flatten" }])");
  const Experiment experiment = read();
  EXPECT_EQ(experiment.seed, 0U);
  EXPECT_EQ(experiment.train.clients_per_round, std::nullopt);
  EXPECT_EQ(experiment.train.batching.epochs, 1);
  EXPECT_EQ(experiment.train.batching.batch_size, 32);
  EXPECT_EQ(experiment.evaluate.every, 1);
}

TEST_F(ExperimentTest, ShardsGoByLabel) {
  test::write_quarters(folder_ / "data", 200);
  const DataSettings data =
      read({"data.partition={kind='shards',clients=4,shards_per_client=1}"}).data;
  std::set<int64_t> labels;
  for (const int64_t row : data.read({}).train->load(0).rows.to_integers()) labels.insert(row % 4);
  EXPECT_EQ(labels.size(), 1U);
}

TEST_F(ExperimentTest, LayersTakeKerasArguments) {
  EXPECT_EQ(output_of("{kind='dense',units=3}"), Shape({8, 6, 3}));
  EXPECT_EQ(output_of("{kind='conv2d',filters=2,kernel_size=[3,2]}"), Shape({6, 5, 2}));
  EXPECT_EQ(output_of("{kind='conv2d',filters=2,kernel_size=3,strides=[2,1],padding='same'}"),
            Shape({4, 6, 2}));
  EXPECT_EQ(output_of("{kind='max_pool2d'}"), Shape({4, 3, 1}));
  EXPECT_EQ(output_of("{kind='max_pool2d',pool_size=3,strides=1}"), Shape({6, 4, 1}));
  EXPECT_EQ(output_of("{kind='max_pool2d',pool_size=4,padding='same'}"), Shape({2, 2, 1}));
  EXPECT_EQ(read({"model.layers[1].use_bias=false"}).model.layers[1]->weights({5}).size(), 1U);
}

TEST_F(ExperimentTest, HasLayersForDeepAndSequenceModels) {
  EXPECT_EQ(output_of("{kind='depthwise_conv2d',kernel_size=3,depth_multiplier=4},"
                      "{kind='group_norm',groups=2},{kind='average_pool2d'}"),
            Shape({3, 2, 4}));
  EXPECT_EQ(output_of("{kind='residual',layers=[{kind='dense',units=3},{kind='batch_norm'}],"
                      "shortcut=[{kind='dense',units=3}]},{kind='activation',activation='relu'},"
                      "{kind='global_average_pool2d'}"),
            Shape({3}));
  EXPECT_EQ(output_of("{kind='reshape',target_shape=[4,12]},"
                      "{kind='lstm',units=5,return_sequences=true},{kind='gru',units=7}"),
            Shape({7}));
  EXPECT_EQ(output_of("{kind='flatten'},{kind='rescaling',scale=255},"
                      "{kind='embedding',input_dim=256,output_dim=5},{kind='layer_norm'},"
                      "{kind='attention',num_heads=2,key_dim=3},{kind='global_average_pool1d'}"),
            Shape({5}));
  EXPECT_THAT(refusal("model.layers[0]={kind='residual',layers=[{kind='gru',units=0}]}"),
              StartsWith("--set: model.layers[0].layers[0].units: "));
  EXPECT_THAT(refusal("model.layers[0]={kind='batch_norm',momentum=2}"),
              StartsWith("--set: model.layers[0]: momentum must be"));
}

TEST_F(ExperimentTest, SuggestsTheNearestName) {
  for (const auto& [override, nearest] : std::vector<std::pair<std::string, std::string>>{
           {"round=1", "rounds"},
           {"trian.batch_size=1", "train"},
           {"train.batchsize=1", "batch_size"},
           {"train.algorithm=fedavg", "fed_avg"},
           {"train.client_optimizer.kind=Adam", "adam"},
           {"train.server_optimizer.momentun=0.9", "momentum"},
           {"evaluate.evry=1", "every"},
           {"data.format=IDX", "idx"},
           {"data.partition.kind=shard", "shards"},
           {"data.partition={knd='iid',clients=2}", "kind"},
           {"model.loss=softmax_crossentropy", "softmax_cross_entropy"},
           {"model.layers[1].kind=dence", "dense"},
           {"model.layers[1].unit=3", "units"},
           {"model.layers[1].activation=rleu", "relu"}}) {
    EXPECT_THAT(refusal(override),
                AllOf(StartsWith("--set: "), HasSubstr("mean '" + nearest + "'")));
  }
}

TEST_F(ExperimentTest, NamesTheKeyThatIsOutOfRange) {
  for (const std::string override : {"seed=-1",
                                     "rounds=0",
                                     "rounds=1.5",
                                     "data.partition.clients=0",
                                     "data.partition.clients=1000000000000",
                                     "data.partition.shards_per_client=2",
                                     "model.layers=[]",
                                     "model.layers[1].units=0",
                                     "model.layers[1].activation=softmax",
                                     "train.clients_per_round=0",
                                     "train.local_epochs=0",
                                     "train.batch_size=0",
                                     "train.client_optimizer=sgd",
                                     "train.client_optimizer.learning_rate=-1",
                                     "train.client_optimizer.learning_rate=inf",
                                     "train.client_optimizer.momentum=2",
                                     "train.client_optimizer.beta_1=0.9",
                                     "evaluate.every=-1",
                                     "train.batch_size=ful",
                                     "train.local_steps=0",
                                     "train.client_optimizer.weight_decay=-1",
                                     "train.client_optimizer.clip_norm=0",
                                     "train.augment.crop=-1",
                                     "train.proximal_strength=1",
                                     "simulate.attack.fraction=2"}) {
    EXPECT_THAT(refusal(override),
                StartsWith("--set: " + override.substr(0, override.find('=')) + ": "));
  }
  EXPECT_THAT(refusal("model.layers[0]={kind='dropout',rate=1}"),
              StartsWith("--set: model.layers[0].rate: "));
  EXPECT_THAT(refusal("model.layers[0]={kind='max_pool2d',pool_size=[1,2,3]}"),
              StartsWith("--set: model.layers[0].pool_size: "));
  EXPECT_THAT(refusal("train.server_optimizer={kind='adam',beta_2=1}"),
              StartsWith("--set: train.server_optimizer.beta_2: "));
}

}  // namespace
}  // namespace hansa::program
