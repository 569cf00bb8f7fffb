// Gathering, ranges, one-hot codes, the top k, and choosing by row.
#include <limits>

#include "hansa/ops/math.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using ::testing::HasSubstr;

Tensor number(int32_t value) { return ints({}, {value}); }
Tensor table() { return ints({2, 3}, {1, 2, 3, 4, 5, 6}); }
std::string text(std::string_view op, const std::vector<Tensor>& inputs, const Attrs& attrs = {}) {
  return to_string(run_op(op, inputs, attrs));
}

TEST(Gather, PicksAlongAnAxis) {
  EXPECT_EQ(text("GatherV2", {table(), number(1), number(0)}), "[4,5,6]");
  EXPECT_EQ(text("GatherV2", {table(), ints({1, 2}, {2, 0}), number(-1)}), "[[[3,1]],[[6,4]]]");
  EXPECT_EQ(text("GatherV2", {table(), ints({2, 1}, {2, 0}), number(1)}, {{"batch_dims", 1}}),
            "[[3],[4]]");
  EXPECT_EQ(run_op("GatherV2", {table(), ints({0}, {}), number(0)}).shape(), Shape({0, 3}));
  EXPECT_EQ(
      text("Gather", {Tensor::vector<std::string>({"a", "b"}), Tensor::vector<int64_t>({1, 1})}),
      "[\"b\",\"b\"]");
}

TEST(Gather, RefusesWhatIsOutOfRange) {
  const auto message = [](const Tensor& params, const Tensor& indices, int axis, int shared = 0) {
    return message_of<ExecutionError>([&] {
      run_op("GatherV2", {params, indices, number(axis)}, {{"batch_dims", shared}});
    });
  };
  EXPECT_THAT(message(table(), ints({2}, {0, 2}), 0),
              HasSubstr("index 2, at position 1, is not in [0, 2)"));
  EXPECT_THAT(message(table(), number(-1), 0), HasSubstr("index -1"));
  EXPECT_THAT(message(ints({0}, {}), number(0), 0), HasSubstr("not in [0, 0)"));
  EXPECT_THAT(message(table(), number(0), 2), HasSubstr("axis 2"));
  EXPECT_THAT(message(table(), ints({3}, {0, 0, 0}), 1, 1), HasSubstr("must agree"));
  EXPECT_THAT(message(table(), ints({2}, {0, 0}), 0, 1), HasSubstr("batch_dims is 1"));
}

TEST(Range, Counts) {
  constexpr int32_t kMost = std::numeric_limits<int32_t>::max();
  EXPECT_EQ(text("Range", {number(1), number(8), number(3)}), "[1,4,7]");
  EXPECT_EQ(text("Range", {number(3), number(-1), number(-2)}), "[3,1]");
  EXPECT_EQ(text("Range", {number(3), number(3), number(-1)}), "[]");
  EXPECT_EQ(text("Range", {number(-kMost), number(kMost), number(kMost)}),
            fmt::format("[{},0]", -kMost));
  EXPECT_EQ(text("Range", {floats({}, {0}), floats({}, {1.25}), floats({}, {0.5})}), "[0,0.5,1]");
  EXPECT_THROW(text("Range", {number(0), number(1), number(0)}), ExecutionError);
  EXPECT_THROW(text("Range", {number(0), number(1), number(-1)}), ExecutionError);
  EXPECT_THROW(text("Range", {floats({}, {0}), floats({}, {1e30F}), floats({}, {1})}), LimitError);
}

TEST(OneHot, TurnsOnOnePlacePerIndex) {
  const std::vector<Tensor> inputs = {ints({4}, {1, -1, 0, 2}), number(2), number(9), number(0)};
  EXPECT_EQ(text("OneHot", inputs), "[[0,9],[0,0],[9,0],[0,0]]");
  EXPECT_EQ(text("OneHot", inputs, {{"axis", 0}}), "[[0,0,9,0],[9,0,0,0]]");
  EXPECT_THROW(text("OneHot", {number(0), number(-1), number(1), number(0)}), ExecutionError);
}

TEST(TopK, SortsAndPrefersTheEarlier) {
  const auto top = [](const Tensor& values, int k) {
    return join(
        run_all(
            [](Inputs in) {
              const BuiltNode& node = in[0].graph().add("TopKV2", in);
              return std::vector{in[0].graph().output(node, 0), in[0].graph().output(node, 1)};
            },
            {values, number(k)}),
        " ");
  };
  EXPECT_EQ(top(ints({2, 3}, {1, 5, 5, 3, 2, 4}), 2), "[[5,5],[4,3]] [[1,2],[2,0]]");
  EXPECT_EQ(top(floats({7}, {-0.0F, -2, NAN, 0, -1, INFINITY, -1}), 6),
            "[nan,inf,-0,0,-1,-1] [2,5,0,3,4,6]");
  EXPECT_EQ(top(floats({3}, {1, std::numeric_limits<float>::quiet_NaN(), 2}), 2), "[nan,2] [1,2]");
  EXPECT_EQ(top(table(), 0), "[[],[]] [[],[]]");
  EXPECT_THROW(top(table(), 4), ExecutionError);
}

TEST(Select, ChoosesElementsRowsOrAll) {
  const Tensor zeros = Tensor::zeros(DType::kInt32, {2, 3});
  const auto chosen = [&](const Shape& shape, const std::vector<bool>& condition) {
    return text("Select", {Tensor::of(shape, condition), table(), zeros});
  };
  EXPECT_EQ(chosen({}, {true}), "[[1,2,3],[4,5,6]]");
  EXPECT_EQ(chosen({2}, {false, true}), "[[0,0,0],[4,5,6]]");
  EXPECT_EQ(chosen({2, 3}, {true, false, false, false, false, true}), "[[1,0,0],[0,0,6]]");
  EXPECT_THROW(chosen({3}, {true, true, true}), ValueError);
  Random random(1);
  expect_gradients(
      [](Inputs in) { return in[0].graph().apply("Select", in); },
      {Tensor::vector<bool>({false, true}), random_tensor(random, {2, 3}, -1, 1, DType::kFloat64),
       random_tensor(random, {2, 3}, -1, 1, DType::kFloat64)});
}

}  // namespace
}  // namespace hansa::test
