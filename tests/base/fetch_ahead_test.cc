#include "hansa/base/fetch_ahead.h"

#include <gtest/gtest.h>

namespace hansa::internal {
namespace {

constexpr size_t kLine = FetchQueue::kLineBytes;
alignas(kLine) constexpr std::array<std::byte, 32 * kLine> kMemory{};

size_t drain(FetchQueue& queue) {
  size_t all = 0;
  while (const size_t lines = queue.advance()) {
    EXPECT_LE(lines, FetchQueue::kLinesAtOnce);
    all += lines;
  }
  return all;
}

TEST(FetchQueue, HoldsTheLinesBetweenARangesEnds) {
  FetchQueue queue;
  queue.add(kMemory.data(), 0);
  queue.add(kMemory.data(), 2 * kLine);
  EXPECT_EQ(drain(queue), 0U);
  queue.add(kMemory.data(), 20 * kLine);
  queue.add(kMemory.data() + 1, 20 * kLine);
  EXPECT_EQ(drain(queue), 18U + 19U);
}

TEST(FetchQueue, DropsWhatDoesNotFitUntilItIsCleared) {
  FetchQueue queue;
  for (size_t count = 0; count < 2 * FetchQueue::kMostRanges; ++count)
    queue.add(kMemory.data(), 3 * kLine);
  EXPECT_EQ(drain(queue), FetchQueue::kMostRanges);
  queue.clear();
  queue.add(kMemory.data(), 3 * kLine);
  EXPECT_EQ(drain(queue), 1U);
}

}  // namespace
}  // namespace hansa::internal
