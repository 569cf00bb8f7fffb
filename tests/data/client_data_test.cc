#include "hansa/data/client_data.h"

#include <gtest/gtest.h>

#include "hansa/base/fetch_ahead.h"

namespace hansa::data {
namespace {

TEST(CohortBatches, FetchTheNextClientsRowsIfTheyAreFew) {
  using hansa::internal::FetchQueue;
  // A row has two cache lines between its ends.
  const auto table = std::make_shared<Table>(
      std::vector<Column>{{"x", Tensor::zeros(DType::kUInt8, {1008, 4 * FetchQueue::kLineBytes})}});
  const ClientDataPtr all = partitioned(table, {all_examples(table).rows, {0, 3, 8, 1008}});
  const Value cohort = cohort_batches(subset(all, {2, 1, 0}), {2, 1, 0}, {});
  const auto lines_after = [&](size_t position) {
    FetchQueue& queue = FetchQueue::of_thread();
    queue.clear();
    (void)cohort.client(position);
    size_t count = 0;
    while (const size_t lines = queue.advance()) count += lines;
    return count;
  };
  EXPECT_EQ(lines_after(0), 5U * 2);
  EXPECT_EQ(lines_after(1), 0U);
  EXPECT_EQ(lines_after(2), 0U);
}

}  // namespace
}  // namespace hansa::data
