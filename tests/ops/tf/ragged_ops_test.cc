// Ragged tensors.
#include "tests/support/graphs.h"

namespace hansa::test {
namespace {

using Strings = std::vector<std::string>;

Tensor list(const std::vector<int32_t>& values) { return Tensor::vector(values); }

std::string dense(const Tensor& shape, const std::vector<Tensor>& partitions,
                  const Strings& kinds) {
  std::vector<Tensor> inputs = {shape, list({1, 2, 3}), ints({}, {9})};
  inputs.insert(inputs.end(), partitions.begin(), partitions.end());
  return to_string(run_op("RaggedTensorToTensor", inputs,
                          {{"row_partition_types", AttrList{.strings = kinds}}}));
}

TEST(RaggedOps, GiveRanges) {
  const Tensor splits = run_op("RaggedRange", {list({0, 5, 4}), ints({}, {5}), ints({}, {2})});
  EXPECT_EQ(to_string(splits), "[0,3,3,4]");
  EXPECT_THROW(run_op("RaggedRange", {list({0}), list({1}), list({0})}), ExecutionError);
}

TEST(RaggedOps, ArePaddedAndCut) {
  const Tensor any = ints({}, {-1});
  EXPECT_EQ(dense(any, {list({0, 2, 2, 3})}, {"ROW_SPLITS"}), "[[1,2],[9,9],[3,9]]");
  EXPECT_EQ(
      dense(list({-1, 1}), {ints({}, {2}), list({0, 0, 1})}, {"FIRST_DIM_SIZE", "VALUE_ROWIDS"}),
      "[[1],[3]]");
  for (const Tensor& splits : {list({0, 4}), list({0, 5, 3}), list({1, 3}), list({})})
    EXPECT_THROW(dense(any, {splits}, {"ROW_SPLITS"}), Error);
  EXPECT_THROW(dense(list({1}), {list({0, 3})}, {"ROW_SPLITS"}), Error);
}

}  // namespace
}  // namespace hansa::test
