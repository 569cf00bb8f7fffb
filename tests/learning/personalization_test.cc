// Reconstruction and fine-tuning, on numbers that can be followed by hand.
#include <cmath>

#include "hansa/learning/fed_recon.h"
#include "hansa/learning/personalization.h"
#include "tests/learning/support.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using namespace learning;

const float kNan = std::nanf("");

Value first_round(const LearningProcess& process, const Value& data) {
  Runtime runtime;
  return runtime.run(process.next, Value::tuple({runtime.run(process.initialize), data}));
}

Value weights_of(float w) {
  return Value::structure({{"trainable", Value::structure({{"w", w}})}, {"non_trainable", {}}});
}

Role local_bias(const std::string& name, bool /*trainable*/) {
  return name == "b" ? Role::kLocal : Role::kAveraged;
}

TEST(FedRecon, ReconstructsOnOnePartAndTrainsOnTheOther) {
  const LearningProcess process =
      build_fed_recon(mean_model(true), {.client_optimizer = sgd(0.5), .roles = local_bias},
                      {.optimizer = sgd(0.25)});
  EXPECT_EQ(to_string(process.state_type()),
            "<global_model_weights=<trainable=<w=float32>,non_trainable=<>>,distributor=<>,"
            "client_work=<>,aggregator=<value_sum_process=<>,weight_sum_process=<>>,"
            "finalizer=<learning_rate=float32>>@SERVER");
  // The first client's b goes 0, 2, 3, and then its w to 4 on two examples. The second's b is -1,
  // and its w goes to 1. The third has nothing left to train on, and the fourth is rejected.
  const Value round =
      first_round(process, cohort({{{8}, {10, 12}, {6}}, {{-4}, {1}}, {{5}}, {{kNan}, {1}}}));
  EXPECT_FLOAT_EQ(weight(round["state"]), (2 * 4 + 1) / 3.0F);
  EXPECT_EQ(weight(first_round(process, cohort({}))["state"]), 0);
}

TEST(FedRecon, EvaluatesAfterReconstruction) {
  const LearningProcess process =
      build_fed_recon_eval(mean_model(true), local_bias, {.optimizer = sgd(0.25)});
  const Value round = first_round(process, cohort({{{8}, {5, 1}, {6}}, {{-4}, {1}}}));
  EXPECT_EQ(to_string(round["metrics"]["client_work"]["eval"]["current_round_metrics"]),
            "<loss=2,examples=3>");
}

TEST(FedRecon, SplitsByEpochsAndSteps) {
  const auto parts = [](const DatasetSplit& split) {
    return to_string(Runtime().run(split_batches(DType::kInt32, split),
                                   Value::sequence({1, 2, 3}, DType::kInt32)));
  };
  EXPECT_EQ(parts({}), "<[1,3]*,[2]*>");
  EXPECT_EQ(parts({.reconstruction_epochs = 2, .reconstruction_steps = 3, .epochs = 2}),
            "<[1,3,1]*,[2,2]*>");
  EXPECT_EQ(parts({.alternate = false, .steps = 2}), "<[1,2,3]*,[1,2]*>");
  EXPECT_THROW(parts({.epochs = -1}), ValueError);
}

TEST(Personalization, ComparesEachStrategyWithTheBaselineOnASampleOfClients) {
  const Model model = mean_model();
  const Strategies strategies = {
      {"once", fine_tune(model, {.optimizer = sgd(0.5), .batch_size = 2})},
      {"twice", fine_tune(model, {.optimizer = sgd(0.5), .epochs = 2, .batch_size = 1})}};
  const auto client = [](const std::vector<Value>& train, const std::vector<Value>& test) {
    return Value::tuple(
        {Value::sequence(train, DType::kFloat32), Value::sequence(test, DType::kFloat32)});
  };
  const auto run = [&](const std::vector<Value>& clients, int64_t most) {
    return Runtime().run(build_personalization_eval(evaluate_untuned(model, 8), strategies, most),
                         Value::tuple({weights_of(0), Value::clients(clients)}));
  };
  // In one batch, w goes to 4. An example at a time, it goes 4, 6, 7, 7.5.
  const Value steady = client({8.0F, 8.0F}, {8.0F});
  EXPECT_EQ(to_string(run({steady}, 5)),
            "<baseline_metrics=<loss=[32],examples=[1]>,once=<loss=[8],examples=[1],diverged=[0]>,"
            "twice=<loss=[0.125],examples=[1],diverged=[0]>>");
  EXPECT_EQ(to_string(run({client({kNan}, {2.0F})}, 5)["once"]),
            "<loss=[2],examples=[1],diverged=[1]>");
  EXPECT_EQ(to_string(run(std::vector(6, steady), 2)["once"]["loss"]), "[8,8]");
  EXPECT_THROW(run({}, 0), ValueError);
  EXPECT_THROW(
      build_personalization_eval(evaluate_untuned(model), {{"baseline_metrics", fine_tune(model)}}),
      ValueError);
}

}  // namespace
}  // namespace hansa::test
