// The interface for algorithms, where C++ differs from Python, which has the other tests.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "hansa/hansa.h"
#include "hansa/learning/algorithm/build.h"
#include "hansa/learning/baselines.h"

namespace hansa::algorithm {
namespace {

using learning::LearningProcess;
using testing::HasSubstr;
using testing::ThrowsMessage;

learning::Model line() { return learning::sequential_classifier({1}, {learning::dense(2)}); }

Value cohort_of(const std::vector<std::vector<float>>& clients) {
  std::vector<Value> members;
  for (const std::vector<float>& numbers : clients) {
    std::vector<Value> batches;
    batches.reserve(numbers.size());
    for (const float x : numbers)
      batches.push_back(
          Value::tuple({Tensor::full(DType::kFloat32, {1, 1}, x), Tensor::vector<int32_t>({0})}));
    members.push_back(Value::sequence(batches, line().batch));
  }
  return Value::clients(members);
}

TEST(Algorithm, CarriesTuplesAndVectorsThroughFoldsAndMaps) {
  const auto round = [](const Network&, const Server& server, const Cohort& cohort) {
    const Symbol zero = zeros(server.graph(), {DType::kFloat32});
    const auto [counts, powers] = cohort.map([&](const Client& client) {
      const auto step = [](const Symbol& count, const std::vector<Symbol>& sums,
                           const Symbols& batch) {
        const Symbol x = reduce_sum(batch["x"]);
        return std::tuple(count + 1, std::vector{sums[0] + x, sums[1] + x * x});
      };
      return client.fold(std::tuple(zero, std::vector{zero, zero}), step);
    });
    server.keep("totals", Symbols(stack({zero, zero, zero}))) =
        stack({counts.sum(), powers[0].sum(), powers[1].mean(counts)});
  };
  const LearningProcess process = build(line(), {"sums", round}).process;
  Runtime runtime;
  const Value output =
      runtime.run(process.next,
                  Value::tuple({runtime.run(process.initialize), cohort_of({{1, 2, 3}, {}, {6}})}));
  EXPECT_THAT(output["state"]["client_work"]["totals"].tensor().to_vector<float>(),
              testing::ElementsAre(4, 12, (3 * 14 + 36) / 4.0F));
}

TEST(Algorithm, RefusesAWriteToTheServerInAClientsWork) {
  const auto round = [](const Network&, const Server& server, const Cohort& cohort) {
    cohort.map([&](const Client& client) { return server.weights = client.train(server.weights); });
  };
  EXPECT_THAT(
      [&] {
        build(line(), {"writes", round});
      },
      ThrowsMessage<ValueError>(HasSubstr("changes the server's state")));
}

TEST(Algorithm, RefusesAClientsValueAtTheServer) {
  const auto round = [](const Network&, const Server& server, const Cohort& cohort) {
    std::optional<Weights> smuggled;
    cohort.map(
        [&](const Client& client) { return smuggled.emplace(client.train(server.weights)); });
    server.weights += *smuggled;
  };
  EXPECT_THAT(
      [&] {
        build(line(), {"smuggles", round});
      },
      ThrowsMessage<ValueError>(HasSubstr("reaches the server unreduced")));
}

TEST(Algorithm, RefusesAStateThatChangesItsShape) {
  const auto round = [](const Network&, const Server& server, const Cohort& cohort) {
    Symbols& kept = server.keep("n", Symbols(zeros(server.graph(), {DType::kFloat32})));
    kept = cohort.map([](const Client& client) { return client.steps(); }).collect();
  };
  EXPECT_THAT(
      [&] {
        build(line(), {"grows", round});
      },
      ThrowsMessage<TypeError>(HasSubstr("the state \"n\" must keep")));
}

TEST(Algorithm, ClientWorkComposesToTheSameRound) {
  const learning::TrainingOptions options = {.client_optimizer = learning::sgd(0.1, 0.5)};
  const LearningProcess whole = build(line(), mime_lite(), options).process;
  const LearningProcess composed =
      compose_training(line(), build_client_work(line(), mime_lite(), options), options);
  Runtime runtime;
  Value of_whole = runtime.run(whole.initialize);
  Value of_parts = of_whole;
  const Value cohort = cohort_of({{1, 2}, {-3}});
  for (int round = 0; round < 3; ++round) {
    of_whole = runtime.run(whole.next, Value::tuple({of_whole, cohort}))["state"];
    of_parts = runtime.run(composed.next, Value::tuple({of_parts, cohort}))["state"];
  }
  EXPECT_EQ(to_string(of_whole), to_string(of_parts));
}

}  // namespace
}  // namespace hansa::algorithm
