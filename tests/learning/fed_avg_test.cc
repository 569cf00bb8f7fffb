#include <cmath>
#include <limits>

#include "hansa/hansa.h"
#include "hansa/runtime/plain_evaluator.h"
#include "tests/learning/support.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using namespace learning;

Value first_round(const Value& clients, const Optimizer& server = sgd(1)) {
  const LearningProcess process = build_fed_avg(mean_model(), {.client_optimizer = sgd(0.5),
                                                               .server_optimizer = server,
                                                               .report = ClientReport::kRejected});
  Runtime runtime;
  return runtime.run(process.next, Value::tuple({runtime.run(process.initialize), clients}));
}

bool is_flagged(const Value& round) {
  return round["metrics"]["finalizer"]["update_non_finite"].item<int32_t>() == 1;
}

TEST(FedAvg, WeighsClientsByExamples) {
  // The first client goes 0, 1, 4.5 over three examples, and the third 0, -1 over one.
  const Value round = first_round(cohort({{{1, 3}, {8}}, {}, {{-2}}}));
  EXPECT_FLOAT_EQ(weight(round["state"]), (3 * 4.5F - 1) / 4);
  EXPECT_EQ(to_string(round["metrics"]["client_work"]), "<train=<loss=7.875,examples=4>>");
  EXPECT_FALSE(is_flagged(round));
  EXPECT_EQ(to_string(round["clients"]), "{<rejected=false>,<rejected=false>,<rejected=false>}");
}

TEST(FedAvg, GivesANonFiniteUpdateWeightZeroAndReportsIt) {
  const Value round = first_round(
      cohort({{{std::nanf("")}}, {{4}}, {{1, std::numeric_limits<float>::infinity()}}}));
  EXPECT_EQ(weight(round["state"]), 2);
  EXPECT_EQ(to_string(round["metrics"]["client_work"]), "<train=<loss=8,examples=1>>");
  EXPECT_FALSE(is_flagged(round));
  EXPECT_EQ(to_string(round["clients"]), "{<rejected=true>,<rejected=false>,<rejected=true>}");
}

TEST(FedAvg, KeepsItsStateInARoundWithNoWeight) {
  for (const Value& clients : {cohort({}), cohort({{}, {}}), cohort({{{std::nanf("")}}})}) {
    const Value round = first_round(clients, adam());
    EXPECT_EQ(weight(round["state"]), 0);
    EXPECT_THAT(to_string(round["state"]["finalizer"]),
                ::testing::EndsWith("step=0,accumulator=<w=0>,preconditioner=<w=0>>"));
    EXPECT_TRUE(is_flagged(round));
  }
}

TEST(FedAvg, RefusesANonFiniteServerStep) {
  const Value round = first_round(cohort({{{1e30F}}}), sgd(1e30));
  EXPECT_EQ(weight(round["state"]), 0);
  EXPECT_TRUE(is_flagged(round));
}

TEST(Evaluation, AveragesOverExamples) {
  const Value metrics = Runtime().run(build_evaluation(mean_model()),
                                      Value::tuple({Value::tuple({Value::tuple({1.0F}), Value()}),
                                                    cohort({{{1, 3}, {5}}, {}, {{-1}}})}));
  EXPECT_EQ(to_string(metrics), "<loss=3,examples=4>");
}

/// Images whose class is the brighter half, in batches of uneven sizes.
Value image_cohort(const Type& batch) {
  Random random(4);
  std::vector<Value> clients;
  for (int client = 0; client < 9; ++client) {
    std::vector<Value> batches;
    for (int count = 0; count < client % 4; ++count) {
      const auto size = static_cast<int64_t>(1 + random.below(6));
      Tensor images = random_tensor(random, {size, 6, 6, 1}, 0, 0.5);
      std::vector<int32_t> labels;
      for (int64_t row = 0; row < size; ++row) {
        labels.push_back(static_cast<int32_t>(random.below(2)));
        for (float& pixel :
             images.mutable_values<float>().subspan(row * 36 + labels.back() * int64_t{18}, 18))
          pixel += 0.5F;
      }
      batches.push_back(Value::tuple({images, Tensor::vector(labels)}));
    }
    clients.push_back(Value::sequence(batches, batch));
  }
  return Value::clients(clients);
}

Model image_model() {
  return sequential_classifier(
      {6, 6, 1},
      {conv2d({.filters = 4, .padding = Padding::kSame, .activation = Activation::kRelu}),
       max_pool2d(), flatten(), dropout(0.1), dense(9, Activation::kRelu), dense(2)});
}

TEST(FedAvg, AgreesWithThePlainEvaluatorAndRepeatsOnAnyThreads) {
  const Model model = image_model();
  const Value clients = image_cohort(model.batch);
  const std::vector<std::pair<Optimizer, Optimizer>> settings = {
      {sgd(0.1), sgd(1)},
      {sgd(0.05, 0.9), adam({.epsilon = 1e-3})},
      {adam({.epsilon = 1e-3}), sgd(1, 0.5)}};
  for (const auto& [client, server] : settings) {
    const LearningProcess process = build_weighted_fed_avg(model, client, server);
    const auto train = [&](const std::function<Value(const Computation&,
                                                     const std::optional<Value>&,
                                                     const CallOptions&)>& call) {
      Value state = call(process.initialize, {}, {.call_number = 0});
      for (uint64_t round = 1; round <= 3; ++round)
        state = call(process.next, Value::tuple({state, clients}), {.call_number = round})["state"];
      return flatten(state, type_of(state));
    };
    const auto on_threads = [&](int threads) {
      Runtime runtime({.threads = threads, .seed = 3});
      return train([&](const auto&... arguments) { return runtime.run(arguments...); });
    };
    const std::vector<Tensor> plain =
        train([](const auto&... arguments) { return evaluate_plainly(arguments..., 3); });
    const std::vector<Tensor> fast = on_threads(1);
    for (size_t index = 0; index < plain.size(); ++index)
      EXPECT_TRUE(close(fast[index], plain[index])) << index;
    EXPECT_TRUE(std::ranges::equal(fast, on_threads(2), identical));
    EXPECT_TRUE(std::ranges::equal(fast, on_threads(7), identical));
  }
}

TEST(FedAvg, Learns) {
  const Model model = image_model();
  const Value clients = image_cohort(model.batch);
  const LearningProcess process = build_weighted_fed_avg(model, sgd(0.2));
  const Computation evaluate = build_evaluation(model);
  Runtime runtime({.seed = 1});
  Value state = runtime.run(process.initialize);
  const Value before =
      runtime.run(evaluate, Value::tuple({state["global_model_weights"], clients}));
  for (int round = 0; round < 40; ++round)
    state = runtime.run(process.next, Value::tuple({state, clients}))["state"];
  const Value after = runtime.run(evaluate, Value::tuple({state["global_model_weights"], clients}));
  EXPECT_LT(after["loss"].item<double>(), before["loss"].item<double>() / 5);
  EXPECT_EQ(after["accuracy"].item<double>(), 1);
}

}  // namespace
}  // namespace hansa::test
