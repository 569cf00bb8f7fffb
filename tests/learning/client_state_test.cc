// FedBuff, reconstruction, k-means and fine-tuning, on numbers that can be followed by hand.
#include <cmath>
#include <set>

#include "hansa/learning/fed_buff.h"
#include "hansa/learning/fed_recon.h"
#include "hansa/learning/kmeans.h"
#include "hansa/learning/personalization.h"
#include "tests/learning/support.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using namespace learning;
using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::HasSubstr;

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

TEST(FedBuff, TrainsFromTheVersionThatWasSentAndDiscountsItsUpdate) {
  const LearningProcess process = build_fed_buff(
      mean_model(), {.client_optimizer = sgd(0.5), .weighting = ClientWeighting::kUniform});
  const Buffer buffer{{{0, 0, weights_of(0)}, {1, 3, weights_of(10)}, {2, 1, weights_of(0)}}};
  // The first client moves by 3, the second by -4, which counts half, and the third is rejected.
  const Value round = first_round(process, buffer.client_data(cohort({{{6}}, {{2}}, {{kNan}}})));
  EXPECT_FLOAT_EQ(weight(round["state"]), (3 - 4 * 0.5F) / 2);
  const Value plain = first_round(build_fed_buff(mean_model(), {.client_optimizer = sgd(0.5)}, 0),
                                  buffer.client_data(cohort({{{4}}, {{2, 2}}, {}})));
  EXPECT_FLOAT_EQ(weight(plain["state"]), (2 - 2 * 4) / 3.0F);
  EXPECT_EQ(weight(first_round(process, Buffer().client_data(cohort({})))["state"]), 0);
}

TEST(FedBuff, StaleStatisticsDoNotOvershoot) {
  Model model = mean_model();
  model.weights = Type::structure({{"trainable", model.weights["trainable"]},
                                   {"non_trainable", Type::tuple({DType::kFloat32})}});
  model.weight_names.emplace_back("seen");
  model.initial_weights = [type = model.weights](const GraphBuilder& graph) {
    return leafwise::zeros(graph, type);
  };
  model.forward = [inner = model.forward](const Symbols& weights, const Symbols& totals,
                                          const Symbols& batch, bool training) {
    BatchOutput output = inner(weights, totals, batch, training);
    output.non_trainable = Symbols::tuple({(weights["non_trainable"][0] + reduce_mean(batch)) / 2});
    return output;
  };
  const Value old = Value::tuple({weights_of(0)["trainable"], Value::tuple({100.0F})});
  const Value round =
      first_round(build_fed_buff(model, {}), Buffer{{{0, 5, old}}}.client_data(cohort({{{4}}})));
  EXPECT_EQ(round["state"]["global_model_weights"]["non_trainable"][0].item<float>(), 2);
}

/// Client `n` takes `n + 1` seconds.
Trip by_number(size_t client, int64_t /*number*/) { return {static_cast<double>(client + 1)}; }

std::string describe(const Buffer& buffer) {
  std::string text;
  for (const Buffer::Arrival& arrival : buffer.arrivals)
    text += fmt::format("{}:{}:{} ", arrival.client, arrival.staleness, to_string(arrival.weights));
  return text;
}

TEST(FedBuffSchedule, FollowsTheClock) {
  FedBuffSchedule schedule(3, {.concurrency = 3, .buffer_size = 2});
  EXPECT_EQ(describe(schedule.next(0, by_number)), "0:0:0 1:0:0 ");
  EXPECT_EQ(schedule.seconds(), 2);
  EXPECT_EQ(schedule.versions_held(), 1U);
  EXPECT_EQ(describe(schedule.next(1, by_number)), "2:1:0 0:0:1 ");
  EXPECT_EQ(describe(schedule.next(2, by_number)), "1:1:1 0:0:2 ");
  EXPECT_EQ(schedule.seconds(), 4);
  EXPECT_EQ(schedule.versions_held(), 1U);
}

TEST(FedBuffSchedule, HoldsOnlyNeededVersionsAndResumesExactly) {
  const FedBuffOptions options{.concurrency = 12, .buffer_size = 3, .max_staleness = 4, .seed = 7};
  const auto trips = [](size_t client, int64_t number) {
    return Trip{static_cast<double>(client % 9 + 1), number % 5 != 0};
  };
  FedBuffSchedule schedule(40, options);
  std::set<size_t> seen;
  int32_t stalest = 0;
  for (int32_t round = 0; round < 200; ++round) {
    FedBuffSchedule resumed(40, options);
    resumed.restore(schedule.state(), DType::kInt32);
    const Buffer buffer = schedule.next(round, trips);
    EXPECT_EQ(describe(resumed.next(round, trips)), describe(buffer));
    EXPECT_LE(schedule.versions_held(), 4U);
    const std::vector<size_t> clients = buffer.clients();
    EXPECT_EQ(std::set(clients.begin(), clients.end()).size(), 3U);
    for (const Buffer::Arrival& arrival : buffer.arrivals) {
      EXPECT_EQ(arrival.weights.item<int32_t>(), round - arrival.staleness);
      stalest = std::max(stalest, arrival.staleness);
      seen.insert(arrival.client);
    }
  }
  EXPECT_EQ(stalest, 4);
  EXPECT_GT(seen.size(), 25U);
  EXPECT_THROW(FedBuffSchedule(12, options).restore(schedule.state(), DType::kInt32), ValueError);
  EXPECT_THROW(FedBuffSchedule(40, options).restore(schedule.state(), DType::kBool), TypeError);
}

TEST(FedBuffSchedule, GivesUpOnClientsThatNeverReport) {
  FedBuffSchedule schedule(5, {.concurrency = 2, .buffer_size = 2});
  const Buffer buffer = schedule.next(0, [](size_t, int64_t) { return Trip{0, false}; });
  EXPECT_TRUE(buffer.arrivals.empty());
  EXPECT_EQ(buffer.lost, 400);
  EXPECT_THROW(schedule.next(0, [](size_t, int64_t) { return Trip{kNan}; }), ValueError);
  EXPECT_THAT(message_of([] { FedBuffSchedule(5, {.buffer_size = 6}); }),
              HasSubstr("buffer_size: expected from 1 to 5"));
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

TEST(KMeans, MovesEachCentroidToTheMeanOfAllItHasBeenGiven) {
  const LearningProcess process = build_fed_kmeans(3, {1});
  const auto points = [](const std::vector<float>& numbers) {
    std::vector<Value> elements;
    for (const float number : numbers) elements.emplace_back(Tensor::vector<float>({number}));
    return Value::sequence(elements, Type::tensor(DType::kFloat32, {1}));
  };
  Runtime runtime;
  Value state = runtime.run(
      process.set_model_weights,
      Value::tuple({runtime.run(process.initialize), Tensor::of<float>({3, 1}, {0, 10, 100})}));
  const auto round = [&](const std::vector<Value>& clients) {
    const Value output = runtime.run(process.next, Value::tuple({state, Value::clients(clients)}));
    state = output["state"];
    return output["metrics"];
  };
  const auto centroids = [&] { return state["global_model_weights"].tensor().to_vector<float>(); };
  EXPECT_EQ(to_string(round({points({1, 8}), points({}), points({5}), points({2, kNan})})),
            "<distributor=<>,client_work=<num_examples=3>,aggregator=<>,finalizer=<>>");
  EXPECT_THAT(centroids(), ElementsAre(FloatEq(2), FloatEq(9), 100));
  round({});
  round({points({-2, 12})});
  EXPECT_THAT(centroids(), ElementsAre(FloatEq(1), FloatEq(10), 100));
  EXPECT_EQ(to_string(state["finalizer"]), "[4,3,1]");
}

TEST(KMeans, RefusesWhatCannotBeClustered) {
  EXPECT_THROW(build_fed_kmeans(0, {2}), ValueError);
  EXPECT_THROW(build_fed_kmeans(2, {kUnknown}), ValueError);
  EXPECT_THROW(build_fed_kmeans(int64_t{1} << 30, {1 << 20}), LimitError);
  EXPECT_THROW(build_fed_kmeans(2, {2}, {.aggregator = aggregators::mean()}), TypeError);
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
