// Splitting, padding, segments and scans.
#include "tests/support/arrays.h"

namespace hansa::test {
namespace {

Tensor words(const std::vector<std::string>& values) { return Tensor::vector(values); }
Tensor with_zeros() { return Tensor::of<double>({3, 3}, {2, 0, 3, 0, 5, 0, -1, 4, 2}); }

TEST(SplitOps, CutAlongAnAxis) {
  const Attrs two = {{"num_split", 2}};
  EXPECT_EQ(printed("Split", {number(-1), counting({2, 4})}, two), "[[1,2],[5,6]] [[3,4],[7,8]]");
  EXPECT_EQ(printed("SplitV", {counting({2, 3}), numbers({-1, 1}), number(1)}, two),
            "[[1,2],[4,5]] [[3],[6]]");
  EXPECT_EQ(printed("SplitV", {counting({2}), numbers({0, 2}), number(0)}, two), "[] [1,2]");
  EXPECT_EQ(printed("ConcatOffset", {number(1), numbers({2, 3}), numbers({2, 5})}), "[0,0] [0,3]");
  expect_refusal("size 3 cannot be split into 2", "Split", {number(0), counting({3})}, two);
  expect_refusal("[2,2] do not add up to 3", "SplitV", {counting({3}), numbers({2, 2}), number(0)},
                 two);
  expect_refusal("[-1,-1]", "SplitV", {counting({3}), numbers({-1, -1}), number(0)}, two);
  expect_op_gradients("Split", {number(1), doubles({2, 4})}, two, 1);
  expect_op_gradients("SplitV", {doubles({3, 2}), numbers({1, -1}), number(0)}, two, 1);
}

TEST(PadOps, FillMirrorAndRoll) {
  const Tensor paddings = ints({2, 2}, {1, 0, 0, 2});
  const Attrs reflect = {{"mode", "REFLECT"}};
  EXPECT_EQ(printed("Pad", {counting({1, 2}), paddings}), "[[0,0,0,0],[1,2,0,0]]");
  EXPECT_EQ(printed("PadV2", {counting({0, 1}), paddings, number(9)}), "[[9,9,9]]");
  EXPECT_TRUE(close(run_op("Pad", {words({"a"}), ints({1, 2}, {1, 0})}), words({"", "a"})));
  EXPECT_EQ(printed("MirrorPad", {counting({2, 3}), paddings}, reflect),
            "[[4,5,6,5,4],[1,2,3,2,1],[4,5,6,5,4]]");
  EXPECT_EQ(printed("MirrorPad", {counting({1, 2}), paddings}, {{"mode", "SYMMETRIC"}}),
            "[[1,2,2,1],[1,2,2,1]]");
  EXPECT_EQ(printed("Roll", {counting({2, 3}), numbers({-4, 1}), numbers({-1, 0})}),
            "[[5,6,4],[2,3,1]]");
  expect_refusal("cannot be negative", "Pad", {counting({2}), ints({1, 2}, {-1, 0})});
  expect_refusal("one pair per axis", "Pad", {counting({2}), paddings});
  expect_refusal("size 2 by 0 and 2", "MirrorPad", {counting({2, 2}), paddings}, reflect);
  expect_op_gradients("PadV2", {doubles({2, 3}), paddings, doubles({})});
  expect_op_gradients("MirrorPad", {doubles({2, 3}), paddings}, reflect);
  expect_op_gradients("Roll", {doubles({2, 3}), number(1), number(1)});
}

TEST(SegmentOps, ReduceSortedSegments) {
  const std::vector<Tensor> inputs = {numbers({-3, -5, 4}), numbers({0, 0, 2})};
  EXPECT_EQ(printed("SegmentSum", inputs), "[-8,0,4]");
  EXPECT_EQ(printed("SegmentMean", inputs), "[-4,0,4]");
  EXPECT_EQ(printed("SegmentProd", inputs), "[15,1,4]");
  EXPECT_EQ(printed("SegmentMax", inputs), "[-3,0,4]");
  EXPECT_EQ(printed("SegmentMin", inputs), "[-5,0,4]");
  expect_refusal("got 0 at position 1", "SegmentSum", {counting({2}), numbers({1, 0})});
  expect_refusal("must start with", "SegmentSum", {counting({2}), numbers({1})});
  for (const char* op : {"SegmentSum", "SegmentMean", "SegmentProd", "SegmentMax", "SegmentMin"})
    expect_op_gradients(op, {doubles({3, 2}), inputs[1]});
}

TEST(SegmentOps, ReduceUnsortedSegments) {
  const Tensor ids = ints({2, 2}, {2, -1, 0, 2});
  EXPECT_TRUE(close(
      run_op("UnsortedSegmentSum", {floats({2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8}), ids, number(3)}),
      floats({3, 2}, {5, 6, 0, 0, 8, 10})));
  const std::vector<Tensor> inputs = {counting({2, 2}), ids, number(3)};
  EXPECT_EQ(printed("UnsortedSegmentProd", inputs), "[3,1,4]");
  EXPECT_EQ(printed("UnsortedSegmentMax", inputs), "[3,-2147483648,4]");
  EXPECT_EQ(printed("UnsortedSegmentMin", inputs), "[3,2147483647,1]");
  expect_refusal("index 2, at position 0, is not in [0, 2)", "UnsortedSegmentSum",
                 {counting({2, 2}), ids, number(2)});
  for (const char* op : {"UnsortedSegmentSum", "UnsortedSegmentProd", "UnsortedSegmentMax"})
    expect_op_gradients(op, {doubles({4, 2}), numbers({1, -1, 0, 1}), number(2)});
  expect_op_gradients("UnsortedSegmentProd", {with_zeros(), numbers({0, 0, 0}), number(1)});
}

TEST(ScanOps, RunInBothDirections) {
  EXPECT_EQ(printed("Cumsum", {counting({2, 3}), number(-1)}), "[[1,3,6],[4,9,15]]");
  EXPECT_EQ(
      printed("Cumprod", {counting({3, 2}), number(0)}, {{"exclusive", true}, {"reverse", true}}),
      "[[15,24],[5,6],[1,1]]");
  EXPECT_EQ(run_op("Cumsum", {counting({2, 0}), number(1)}).shape(), Shape({2, 0}));
  for (const bool exclusive : {false, true}) {
    for (const bool reverse : {false, true}) {
      const Attrs attrs = {{"exclusive", exclusive}, {"reverse", reverse}};
      expect_op_gradients("Cumsum", {doubles({3, 2}), number(0)}, attrs);
      expect_op_gradients("Cumprod", {with_zeros(), number(1)}, attrs);
    }
  }
}

TEST(ArrayGradients, GatherSumsRepeatedIndices) {
  const Tensor indices = ints({2, 2}, {2, 0, 1, 1});
  expect_op_gradients("Gather", {doubles({3, 2}), indices});
  expect_op_gradients("GatherV2", {doubles({2, 3, 2}), indices, number(1)});
  expect_op_gradients("GatherV2", {doubles({2, 2, 3}), indices, number(-1)}, {{"batch_dims", 1}});
}

TEST(ArrayGradients, ProductAllowsZeros) {
  expect_op_gradients("Prod", {with_zeros(), number(-1)});
  expect_op_gradients("Prod", {doubles({2, 3, 2}), numbers({2, 0})});
}

}  // namespace
}  // namespace hansa::test
