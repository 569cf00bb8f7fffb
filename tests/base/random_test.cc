// The keyed generators.
#include "hansa/base/random.h"

#include <gtest/gtest.h>

#include <array>
#include <map>
#include <span>

namespace hansa::test {
namespace {

// The expected blocks are the known-answer values that the generator's authors publish.
TEST(Philox, GivesThePublishedBlocks) {
  EXPECT_EQ(Philox(0).next(), (Philox::Block{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  Philox last(~uint64_t{0}, ~uint64_t{0}, ~uint64_t{0});
  EXPECT_EQ(last.next(), (Philox::Block{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(last.next(), Philox(~uint64_t{0}).next());
}

TEST(Random, ShufflesEvenly) {
  std::map<std::array<int, 3>, int> counts;
  for (uint64_t key = 0; key < 6000; ++key) {
    std::array items = {0, 1, 2};
    Random(key).shuffle(std::span<int>(items));
    ++counts[items];
  }
  ASSERT_EQ(counts.size(), 6U);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 1000, 120);
}

}  // namespace
}  // namespace hansa::test
