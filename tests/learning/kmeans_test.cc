// Federated k-means, on numbers that can be followed by hand.
#include <cmath>

#include "hansa/learning/kmeans.h"
#include "tests/learning/support.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using namespace learning;
using ::testing::ElementsAre;
using ::testing::FloatEq;

const float kNan = std::nanf("");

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

}  // namespace
}  // namespace hansa::test
