#include "hansa/data/batches.h"

#include <gmock/gmock.h>

#include <numeric>
#include <set>

#include "hansa/data/client_data.h"
#include "hansa/language/federated.h"
#include "hansa/runtime/plain_evaluator.h"

namespace hansa::data {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAreArray;
using Labels = std::vector<int32_t>;

constexpr int64_t kRows = 80;

/// Row `i` has the label `i` and the pixels `3i`, `3i + 1` and `3i + 2`.
TablePtr numbered_table() {
  std::vector<uint8_t> pixels(3 * kRows);
  std::iota(pixels.begin(), pixels.end(), 0);
  Labels labels(kRows);
  std::iota(labels.begin(), labels.end(), 0);
  return std::make_shared<const Table>(std::vector<Column>{
      {"x", Tensor::of<uint8_t>({kRows, 3}, pixels), 255}, {"y", Tensor::vector(labels)}});
}

Examples pick(const std::vector<int64_t>& rows) { return {numbered_table(), Tensor::vector(rows)}; }

/// Also checks that each label came with its own pixels.
std::vector<Labels> labels_of(const Dataset& batches) {
  std::vector<Labels> all;
  for (const std::vector<Tensor>& batch : read_all(batches)) {
    const Labels& labels = all.emplace_back(batch.at(1).to_vector<int32_t>());
    std::vector<float> pixels;
    for (const int32_t label : labels) {
      for (const int pixel : {0, 1, 2})
        pixels.push_back(static_cast<float>(3 * label + pixel) / 255);
    }
    EXPECT_TRUE(identical(batch[0], Tensor::of<float>({std::ssize(labels), 3}, pixels)));
  }
  return all;
}

TEST(BatchesTest, EachEpochEndsInItsOwnShortBatch) {
  EXPECT_THAT(
      labels_of(*make_batches(pick({79, 2, 5, 6, 0}), {.batch_size = 2, .epochs = 2})),
      ElementsAre(Labels{79, 2}, Labels{5, 6}, Labels{0}, Labels{79, 2}, Labels{5, 6}, Labels{0}));
}

TEST(BatchesTest, ABatchSizeMayExceedTheExamples) {
  EXPECT_THAT(labels_of(*make_batches(pick({3, 1}), {.batch_size = INT64_MAX})),
              ElementsAre(Labels{3, 1}));
}

TEST(BatchesTest, NoExamplesMakeNoBatches) {
  EXPECT_THAT(labels_of(*make_batches(pick({}), {2, INT64_MAX, 1})), IsEmpty());
}

TEST(BatchesTest, ReshufflesForEachEpochAndRepeatsOnEachPass) {
  const Examples examples = {numbered_table(), partition_in_order(kRows, 1).rows};
  const DatasetPtr batches = make_batches(examples, {kRows, 2, 7});
  const std::vector<Labels> epochs = labels_of(*batches);
  const Labels all = (*examples.table)["y"].values.to_vector<int32_t>();
  EXPECT_THAT(epochs, ElementsAre(UnorderedElementsAreArray(all), UnorderedElementsAreArray(all)));
  EXPECT_NE(epochs[0], all);
  EXPECT_NE(epochs[0], epochs[1]);
  EXPECT_EQ(labels_of(*batches), epochs);
  EXPECT_NE(labels_of(*make_batches(examples, {kRows, 2, 8})), epochs);
}

TEST(BatchesTest, ConsecutiveRowsThatNeedNoConversionAreViews) {
  const Examples examples = pick({4, 5, 6});
  EXPECT_EQ(read_all(*make_batches(examples, {.batch_size = 3}))[0][1].data<int32_t>(),
            (*examples.table)["y"].values.data<int32_t>() + 4);
}

TEST(BatchesTest, ZeroMeansOneBatchOfEverything) {
  EXPECT_THAT(labels_of(*make_batches(pick({3, 1, 2}), {.batch_size = 0, .epochs = 2})),
              ElementsAre(Labels{3, 1, 2}, Labels{3, 1, 2}));
}

TEST(BatchesTest, StepsAreFullAndGoOnIntoLaterEpochs) {
  EXPECT_THAT(
      labels_of(*make_batches(pick({3, 1, 2}), {.batch_size = 2, .steps = 4, .shuffle = false})),
      ElementsAre(Labels{3, 1}, Labels{2, 3}, Labels{1, 2}, Labels{3, 1}));
  EXPECT_THAT(
      labels_of(*make_batches(pick({3, 1}), {.batch_size = 5, .steps = 1, .shuffle = false})),
      ElementsAre(Labels{3, 1, 3, 1, 3}));
  EXPECT_THAT(labels_of(*make_batches(pick({}), {.steps = 4})), IsEmpty());
  EXPECT_THROW(make_batches(pick({0}), {.steps = 0}), ValueError);
}

TEST(BatchesTest, CropsAndFlipsGiveEveryShiftAndNothingElse) {
  const Tensor image = Tensor::of<float>({1, 2, 2, 1}, {1, 2, 3, 4});
  const Examples examples =
      all_examples(std::make_shared<const Table>(std::vector<Column>{{"x", image}}));
  using Images = std::set<std::vector<float>>;
  const auto images = [&](Augmentation augmentation) {
    Images seen;
    for (const auto& batch : read_all(*make_batches(examples, {1, 300, 7, {}, augmentation}))) {
      seen.insert(batch[0].to_vector<float>());
    }
    return seen;
  };
  EXPECT_EQ(images({.flip = true}), (Images{{1, 2, 3, 4}, {2, 1, 4, 3}}));
  EXPECT_EQ(images({.crop = 1}), (Images{{0, 0, 0, 1},
                                         {0, 0, 1, 2},
                                         {0, 0, 2, 0},
                                         {0, 1, 0, 3},
                                         {1, 2, 3, 4},
                                         {2, 0, 4, 0},
                                         {0, 3, 0, 0},
                                         {3, 4, 0, 0},
                                         {4, 0, 0, 0}}));
  EXPECT_EQ(images({1, true}).size(), 18U);
  EXPECT_THROW(images({.crop = 2}), ValueError);
  EXPECT_THROW(make_batches(pick({0}), {.augmentation = {.flip = true}}), ValueError);
}

TEST(BatchesTest, GathersStrings) {
  const auto table = std::make_shared<const Table>(
      std::vector<Column>{{"word", Tensor::vector<std::string>({"a", "b", "c"})}});
  const DatasetPtr batches = make_batches({table, Tensor::vector<int64_t>({2, 0})}, {2});
  EXPECT_THAT(read_all(*batches)[0][0].to_vector<std::string>(), ElementsAre("c", "a"));
}

TEST(BatchesTest, RefusesBadArguments) {
  EXPECT_THROW(make_batches(pick({0}), {.batch_size = -1}), ValueError);
  EXPECT_THROW(make_batches(pick({0}), {.epochs = 0}), ValueError);
  EXPECT_THROW(make_batches(pick({kRows}), {}), ValueError);
  EXPECT_THROW(make_batches(pick({-1}), {}), ValueError);
}

TEST(TableTest, RefusesColumnsThatDoNotAgree) {
  const Tensor two = Tensor::vector<float>({1, 2});
  EXPECT_THROW(Table(std::vector<Column>()), ValueError);
  EXPECT_THROW(Table({{"x", two}, {"y", two.rows(0, 1)}}), ValueError);
  EXPECT_THROW(Table({Column{"x", two, 255}}), ValueError);
  EXPECT_THROW(Table({Column{"x", Tensor::scalar(1)}}), ValueError);
}

TEST(CohortTest, AClientsOrderDependsOnItsIdNotOnItsPosition) {
  const ClientDataPtr clients = partitioned(numbered_table(), partition_in_order(kRows, 4));
  const Batching batching = {kRows, 1, 7};
  const Value pair = cohort_batches(clients, {0, 2}, batching);
  EXPECT_THAT(pair.client_ids(), ElementsAre("0", "2"));
  EXPECT_EQ(pair.client(0).element_type(), clients->batch_type());

  Labels second = labels_of(*pair.client(1).dataset()).at(0);
  EXPECT_THAT(labels_of(*cohort_batches(clients, {2}, batching).client(0).dataset()),
              ElementsAre(second));
  for (int32_t& label : second) label -= kRows / 2;
  const Labels first = labels_of(*pair.client(0).dataset()).at(0);
  EXPECT_THAT(second, UnorderedElementsAreArray(first));
  EXPECT_NE(second, first);

  EXPECT_THROW(cohort_batches(clients, {4}, batching), ValueError);
}

TEST(CohortTest, WithoutAKeyEachCallAndClientDrawsFromTheRuntimesSeed) {
  const Examples all = all_examples(numbered_table());
  const ClientDataPtr twins =
      transformed(partitioned(all.table, partition_in_order(kRows, 2)), all.table->batch_type(),
                  [&](const Examples&, const std::string&) { return Examples(all); });
  const Value cohort = cohort_batches(twins, {0, 1}, {.batch_size = 8, .steps = 1});
  const Computation same = federated_computation(at_clients(Type::sequence(twins->batch_type())),
                                                 [](const Traced& batches) { return batches; });
  const auto drawn = [](const Value& result, size_t client) {
    return labels_of(*result.client(client).dataset());
  };

  Runtime runtime({.threads = 2, .seed = 5});
  const Value first = runtime.run(same, cohort);
  EXPECT_NE(drawn(first, 0), drawn(first, 1));
  EXPECT_NE(drawn(first, 0), drawn(runtime.run(same, cohort), 0));
  EXPECT_EQ(drawn(first, 1), drawn(Runtime({.threads = 1, .seed = 5}).run(same, cohort), 1));
  EXPECT_EQ(drawn(first, 1), drawn(evaluate_plainly(same, cohort, {}, 5), 1));
}

}  // namespace
}  // namespace hansa::data
