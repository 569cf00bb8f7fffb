// Dealing rows out, and stitching them together.
#include "tests/support/arrays.h"

namespace hansa::test {
namespace {

TEST(PartitionOps, DealRowsAndStitchThem) {
  const Attrs three = {{"num_partitions", 3}};
  EXPECT_EQ(printed("DynamicPartition", {counting({4}), numbers({2, 0, 2, 0})}, three),
            "[2,4] [] [1,3]");
  EXPECT_EQ(
      printed("DynamicStitch", {numbers({3, 0}), number(3), counting({2}), number(7)}, {{"N", 2}}),
      "[2,0,0,7]");
  EXPECT_EQ(printed("InvertPermutation", {numbers({2, 0, 1})}), "[1,2,0]");
  expect_refusal("index 3, at position 0", "DynamicPartition", {counting({1}), numbers({3})},
                 three);
  expect_refusal("index -1", "DynamicStitch", {numbers({-1}), counting({1})}, {{"N", 1}});
  expect_refusal("it has 1 twice", "InvertPermutation", {numbers({1, 1})});
  expect_op_gradients("DynamicPartition", {doubles({3, 2}), numbers({2, 0, 2})}, three, 2);
  expect_op_gradients("DynamicStitch", {numbers({2, 0}), number(1), doubles({2, 3}), doubles({3})},
                      {{"N", 2}});
}

}  // namespace
}  // namespace hansa::test
