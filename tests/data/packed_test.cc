#include "hansa/data/packed.h"

#include <gmock/gmock.h>

#include <numeric>

#include "hansa/data/batches.h"

namespace hansa::data {
namespace {

using testing::ElementsAre;
using Lengths = std::vector<int64_t>;

/// The ids count up from 120, past what a byte holds.
Examples sequences(const Lengths& lengths, std::optional<int64_t> longest = {}) {
  std::vector<int32_t> ids(std::accumulate(lengths.begin(), lengths.end(), int64_t{0}));
  std::iota(ids.begin(), ids.end(), 120);
  Column column{"x", internal::pack(Tensor::vector(ids), lengths)};
  column.padding = {DType::kInt64, -1, longest};
  return all_examples(std::make_shared<const Table>(std::vector{column}));
}

Lengths widths(const Examples& examples) {
  Lengths found;
  for (const auto& batch : read_all(*make_batches(examples, {.batch_size = 2})))
    found.push_back(batch[0].shape()[1]);
  return found;
}

TEST(Packed, ABatchIsFilledUpOnTheRight) {
  const auto batches = read_all(*make_batches(sequences({7, 2}), {.batch_size = 2}));
  EXPECT_THAT(batches.at(0)[0].to_vector<int64_t>(),
              ElementsAre(120, 121, 122, 123, 124, 125, 126, -1, 127, 128, -1, -1, -1, -1, -1, -1));
}

TEST(Packed, EachBatchRoundsItsOwnLongestUpWithinTheLimit) {
  EXPECT_THAT(widths(sequences({1, 8, 9, 2, 17})), ElementsAre(8, 16, 24));
  EXPECT_THAT(widths(sequences({1, 8, 9, 2, 17}, 20)), ElementsAre(8, 16, 20));
}

TEST(Packed, ExamplesOfOneLengthGetNoPaddingUnlessTheyAreTiny) {
  EXPECT_THAT(widths(sequences({10, 10, 10})), ElementsAre(10, 10));
  EXPECT_THAT(widths(sequences({1, 1})), ElementsAre(8));
}

TEST(Packed, TextIsNoSequence) {
  EXPECT_FALSE(internal::is_packed(Tensor::vector(std::vector<std::string>{"ab"})));
  EXPECT_THROW(internal::packed_length(std::string("\0i123", 5)), ValueError);
}

}  // namespace
}  // namespace hansa::data
