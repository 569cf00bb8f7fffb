// Shapes, filling, layout and reductions.
#include <limits>

#include "hansa/ops/builtin.h"
#include "hansa/ops/math.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using ::testing::HasSubstr;

Tensor six() { return ints({2, 3}, {1, 2, 3, 4, 5, 6}); }
Tensor list(const std::vector<int32_t>& values) { return Tensor::vector(values); }

TEST(ShapeOps, ReadShapes) {
  EXPECT_TRUE(close(run_op("Shape", {six()}), list({2, 3})));
  EXPECT_TRUE(
      close(run_op("Size", {six()}, {{"out_type", DType::kInt64}}), Tensor::scalar<int64_t>(6)));
  EXPECT_TRUE(close(run_op("Rank", {six()}), ints({}, {2})));
  EXPECT_TRUE(
      close(run_op("BroadcastGradientArgs", {list({3, 1}), list({2, 3, 4})}), list({0, 2})));
}

TEST(ShapeOps, Reshape) {
  EXPECT_EQ(to_string(run_op("Reshape", {six(), list({-1, 2})})), "[[1,2],[3,4],[5,6]]");
  EXPECT_EQ(run_op("Reshape", {ints({0, 6}, {}), list({0, -1, 2})}).shape(), Shape({0, 3, 2}));
  EXPECT_EQ(run_op("ExpandDims", {six(), ints({}, {-1})}).shape(), Shape({2, 3, 1}));
  EXPECT_EQ(run_op("Squeeze", {ints({1, 2, 1}, {1, 2})}).shape(), Shape({2}));
  for (const Tensor& sizes : {list({4, -1}), list({-1, -1}), list({7})}) {
    EXPECT_THAT(message_of<ExecutionError>([&] {
                  run_op("Reshape", {six(), sizes});
                }),
                HasSubstr("cannot give a tensor of shape [2,3]"));
  }
  EXPECT_THROW(run_op("Squeeze", {six()}, {{"squeeze_dims", std::vector<int64_t>{0}}}), ValueError);
}

TEST(ShapeOps, CarryPartlyKnownShapes) {
  const GraphBuilder graph(builtin_ops());
  const Symbol x = graph.placeholder({DType::kFloat32, {kUnknown, 4}});
  EXPECT_EQ(random_uniform(shape_of(x)).shape(), Shape({kUnknown, 4}));
  EXPECT_EQ(reshape(x, {-1, 2, 2}).shape(), Shape({kUnknown, 2, 2}));
  EXPECT_EQ(matmul(x, x, true).shape(), Shape({4, 4}));
  EXPECT_EQ((x + graph.placeholder({DType::kFloat32, {5, 1}})).shape(), Shape({5, 4}));
  EXPECT_EQ(reduce_sum(x, std::vector{1}, true).shape(), Shape({kUnknown, 1}));
}

TEST(FillOps, RepeatValues) {
  EXPECT_EQ(to_string(run_op("Fill", {list({2, 1}), Tensor::scalar<std::string>("a")})),
            R"([["a"],["a"]])");
  EXPECT_EQ(to_string(run_op("BroadcastTo", {ints({2, 1}, {1, 2}), list({2, 2, 2})})),
            "[[[1,1],[2,2]],[[1,1],[2,2]]]");
  EXPECT_EQ(to_string(run_op("ZerosLike", {six()})), "[[0,0,0],[0,0,0]]");
  EXPECT_EQ(to_string(run_op("OnesLike", {floats({2}, {5, 6})})), "[1,1]");
  EXPECT_THROW(run_op("BroadcastTo", {six(), list({2, 4})}), ExecutionError);
  EXPECT_THROW(run_op("Fill", {list({-2}), ints({}, {1})}), ExecutionError);
  EXPECT_THROW(run_op("Fill", {list({1 << 30, 1 << 30}), ints({}, {1})}), LimitError);
}

TEST(LayoutOps, MoveAxes) {
  EXPECT_EQ(to_string(run_op("Transpose", {six(), list({1, 0})})), "[[1,4],[2,5],[3,6]]");
  EXPECT_EQ(to_string(run_op("Pack", {list({1, 2}), list({3, 4})}, {{"axis", -1}})),
            "[[1,3],[2,4]]");
  const std::vector<Tensor> columns = run_all(
      [](Inputs in) {
        const BuiltNode& node = in[0].graph().add("Unpack", in, {{"num", 3}, {"axis", 1}});
        return std::vector{in[0].graph().output(node, 0), in[0].graph().output(node, 2)};
      },
      {six()});
  EXPECT_EQ(fmt::format("{} {}", columns[0], columns[1]), "[1,4] [3,6]");
  EXPECT_THROW(run_op("Transpose", {six(), list({0, 0})}), ExecutionError);
  EXPECT_THROW(run_op("Pack", {list({1, 2}), list({3})}), ValueError);
}

TEST(Reductions, ReduceAnyAxes) {
  EXPECT_EQ(to_string(run_op("Sum", {six(), list({0})})), "[5,7,9]");
  EXPECT_EQ(to_string(run_op("Prod", {six(), ints({}, {-1})}, {{"keep_dims", true}})),
            "[[6],[120]]");
  EXPECT_EQ(to_string(run_op("Max", {six(), list({0, 1})})), "6");
  EXPECT_EQ(to_string(run_op("Min", {six(), list({})})), "[[1,2,3],[4,5,6]]");
  const Tensor cube = floats({2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  EXPECT_EQ(to_string(run_op("Sum", {cube, list({1})})), "[[4,6],[12,14]]");
  EXPECT_EQ(to_string(run_op("Mean", {cube, list({0, 2})})), "[3.5,5.5]");
  const Tensor flags = Tensor::of<bool>({2, 2}, {true, false, true, true});
  EXPECT_EQ(to_string(run_op("All", {flags, list({1})})), "[false,true]");
  EXPECT_EQ(to_string(run_op("Any", {flags, list({0})})), "[true,true]");
  EXPECT_THROW(run_op("Sum", {six(), list({2})}), ExecutionError);
}

TEST(Reductions, HandleEmptyAndLargeInputs) {
  const std::vector<Tensor> nothing = {floats({0, 2}, {}), list({0})};
  EXPECT_EQ(to_string(run_op("Sum", nothing)), "[0,0]");
  EXPECT_EQ(to_string(run_op("Max", nothing)), "[-inf,-inf]");
  EXPECT_TRUE(close(run_op("Mean", nothing),
                    Tensor::full(DType::kFloat32, {2}, std::numeric_limits<double>::quiet_NaN())));
  EXPECT_EQ(run_op("Mean", {list({2'000'000'000, 2'000'000'002}), list({0})}).item<int32_t>(),
            2'000'000'001);
}

TEST(Reductions, ArgMaxTakesTheFirstOfEquals) {
  const Tensor scores = floats({2, 3}, {1, 7, 7, 4, 0, 9});
  EXPECT_EQ(to_string(run_op("ArgMax", {scores, ints({}, {1})})), "[1,2]");
  EXPECT_EQ(to_string(run_op("ArgMin", {scores, ints({}, {0})})), "[0,1,0]");
  EXPECT_THROW(run_op("ArgMax", {floats({2, 0}, {}), ints({}, {1})}), ExecutionError);
}

}  // namespace
}  // namespace hansa::test
