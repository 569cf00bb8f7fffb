// Scattering, searching, counting and diagonals.
#include <cmath>
#include <numbers>

#include "tests/support/arrays.h"

namespace hansa::test {
namespace {

TEST(ScatterOps, ReadAndWriteSlices) {
  const Tensor cells = ints({3, 2}, {1, 0, 0, 1, 1, 0});
  EXPECT_EQ(printed("GatherNd", {counting({2, 2}), cells}), "[3,2,3]");
  EXPECT_EQ(printed("GatherNd", {counting({2, 2}), ints({1, 1}, {1})}), "[[3,4]]");
  EXPECT_EQ(printed("GatherNd", {counting({2}), ints({2, 1}, {5, 1})},
                    {{"bad_indices_policy", "IGNORE"}}),
            "[0,2]");
  EXPECT_EQ(printed("ScatterNd", {cells, counting({3}), numbers({2, 2})}), "[[0,2],[4,0]]");
  const std::vector<Tensor> inputs = {counting({2, 2}), cells, numbers({7, 1, 5})};
  EXPECT_EQ(printed("TensorScatterUpdate", inputs), "[[1,1],[5,4]]");
  EXPECT_EQ(printed("TensorScatterAdd", inputs), "[[1,3],[15,4]]");
  EXPECT_EQ(printed("TensorScatterSub", inputs), "[[1,1],[-9,4]]");
  EXPECT_EQ(printed("TensorScatterMin", inputs), "[[1,1],[3,4]]");
  EXPECT_EQ(printed("TensorScatterMax", inputs), "[[1,2],[7,4]]");
  EXPECT_EQ(printed("Where", {floats({2, 2}, {0, NAN, -1, -0.0F})}), "[[0,1],[1,0]]");
  expect_refusal("index [1,0], at position 0, is not within the shape [1,2]", "GatherNd",
                 {counting({1, 2}), cells});
  expect_refusal("must have the shape [3], got [2]", "ScatterNd",
                 {cells, counting({2}), numbers({2, 2})});
}

TEST(ScatterOps, HaveGradients) {
  const Tensor rows = ints({2, 1}, {2, 0});
  expect_op_gradients("GatherNd", {doubles({3, 2}), rows});
  expect_op_gradients("ScatterNd", {rows, doubles({2, 2}), numbers({3, 2})});
  for (const std::string name : {"Update", "Add", "Sub", "Min", "Max"})
    expect_op_gradients("TensorScatter" + name, {doubles({3, 2}), rows, doubles({2, 2})});
}

TEST(SearchOps, FindBoundsAndDistinctValues) {
  const std::vector<Tensor> inputs = {ints({1, 4}, {1, 3, 3, 7}), ints({1, 3}, {3, 0, 9})};
  EXPECT_EQ(printed("LowerBound", inputs), "[[1,0,4]]");
  EXPECT_EQ(printed("UpperBound", inputs), "[[3,0,4]]");
  EXPECT_EQ(printed("UniqueWithCounts", {numbers({5, 2, 5, 9, 5})}), "[5,2,9] [0,1,0,2,0] [3,1,1]");
  EXPECT_EQ(printed("UniqueV2", {ints({2, 3}, {1, 1, 1, 2, 3, 2}), numbers({-1})}),
            "[[1,1],[2,3]] [0,1,0]");
  EXPECT_TRUE(
      close(run_op("Unique", {floats({4}, {0, NAN, -0.0F, NAN})}), floats({3}, {0, NAN, NAN})));
  EXPECT_TRUE(close(run_op("Unique", {Tensor::vector<std::string>({"b", "a", "b"})}),
                    Tensor::vector<std::string>({"b", "a"})));
  expect_refusal("must have rank 1", "Unique", {counting({2, 2})});
}

TEST(SearchOps, CountValues) {
  EXPECT_EQ(printed("Bincount", {numbers({1, 5, 1, 0}), number(3), numbers({})}), "[1,2,0]");
  EXPECT_EQ(printed("Bincount", {numbers({1, 5, 1, 0}), number(3), counting({4})}), "[4,4,0]");
  EXPECT_EQ(printed("DenseBincount", {ints({2, 2}, {1, 1, 0, 1}), number(2), numbers({})},
                    {{"binary_output", true}}),
            "[[0,1],[1,1]]");
  const Tensor range = floats({2}, {0, 3});
  EXPECT_EQ(printed("HistogramFixedWidth", {floats({4}, {-1, 1, 3, INFINITY}), range, number(3)}),
            "[1,1,2]");
  expect_refusal("index -1", "Bincount", {numbers({-1}), number(3), numbers({})});
  expect_refusal("is NaN", "HistogramFixedWidth", {floats({1}, {NAN}), range, number(3)});
}

TEST(DiagonalOps, PackAndUnpackBands) {
  const Tensor matrix = counting({3, 3});
  const Tensor k = numbers({-1, 1});
  const Tensor band = ints({3, 3}, {0, 2, 6, 1, 5, 9, 4, 8, 0});
  EXPECT_EQ(printed("Diag", {counting({2})}), "[[1,0],[0,2]]");
  EXPECT_EQ(printed("DiagPart", {matrix}), "[1,5,9]");
  EXPECT_TRUE(close(run_op("MatrixDiagPartV3", {matrix, k, number(0)}), band));
  EXPECT_EQ(printed("MatrixDiagV3", {band, k, number(-1), number(-1), number(7)}),
            "[[1,2,7],[4,5,6],[7,8,9]]");
  EXPECT_EQ(printed("MatrixSetDiagV3", {matrix, numbers({0}), number(2)}),
            "[[1,2,0],[4,5,6],[7,8,9]]");
  EXPECT_EQ(printed("MatrixBandPart", {matrix, number(1), number(0)}), "[[1,0,0],[4,5,0],[0,8,9]]");
  expect_refusal("has no diagonal 3", "MatrixDiagPartV3", {matrix, number(3), number(0)});
  expect_refusal("do not fit 2 rows", "MatrixDiagV3", {band, k, number(2), number(3), number(0)});
  expect_op_gradients("Diag", {doubles({3})});
  expect_op_gradients("DiagPart", {doubles({2, 2})});
  expect_op_gradients("MatrixDiagPartV3", {doubles({2, 3, 4}), k, doubles({})});
  expect_op_gradients("MatrixDiagV3", {doubles({3, 3}), k, number(-1), number(4), doubles({})});
  expect_op_gradients("MatrixSetDiagV3", {doubles({3, 4}), doubles({3, 3}), k});
  expect_op_gradients("MatrixBandPart", {doubles({3, 4}), number(-1), number(1)});
}

}  // namespace
}  // namespace hansa::test
