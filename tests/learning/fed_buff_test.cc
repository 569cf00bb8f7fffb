// FedBuff and its schedule, on numbers that can be followed by hand.
#include <cmath>
#include <set>

#include "hansa/learning/fed_buff.h"
#include "tests/learning/support.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using namespace learning;
using ::testing::HasSubstr;

const float kNan = std::nanf("");

Value first_round(const LearningProcess& process, const Value& data) {
  Runtime runtime;
  return runtime.run(process.next, Value::tuple({runtime.run(process.initialize), data}));
}

Value weights_of(float w) {
  return Value::structure({{"trainable", Value::structure({{"w", w}})}, {"non_trainable", {}}});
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

}  // namespace
}  // namespace hansa::test
