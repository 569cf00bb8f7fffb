// Slicing, reversing, concatenating and tiling.
#include <limits>
#include <numeric>

#include "hansa/ops/math.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using ::testing::HasSubstr;

using List = std::vector<int32_t>;

Tensor counting(const Shape& shape) {
  List values(shape.elements());
  std::iota(values.begin(), values.end(), 0);
  return ints(shape, values);
}
Symbol constant(const Symbol& beside, const List& values) {
  return beside.graph().constant(Tensor::vector(values));
}

/// Runs an op whose later inputs are vectors, with these fed and with them constant.
std::string sliced(std::string_view op, const Tensor& x, const std::vector<List>& lists,
                   const Attrs& attrs = {}) {
  std::vector<Tensor> inputs = {x};
  for (const List& list : lists) inputs.push_back(Tensor::vector(list));
  const Tensor fed = run_op(op, inputs, attrs);
  const auto build = [&](Inputs in) {
    std::vector<Symbol> symbols = in;
    for (const List& list : lists) symbols.push_back(constant(in[0], list));
    return in[0].graph().apply(op, symbols, attrs);
  };
  EXPECT_TRUE(close(run(build, {x}), fed));
  return to_string(fed);
}

TEST(StridedSlice, MatchesAPlainLoopOnEveryRange) {
  constexpr int kSize = 3;
  for (const int step : {-4, -2, -1, 1, 2, 4}) {
    const auto place = [&](int at) {
      return std::clamp(at < 0 ? at + kSize : at, step < 0 ? -1 : 0, step < 0 ? kSize - 1 : kSize);
    };
    for (int begin = -4; begin <= 4; ++begin) {
      for (int end = -4; end <= 4; ++end) {
        List expected;
        for (int at = place(begin); step < 0 ? at > place(end) : at < place(end); at += step)
          expected.push_back(at);
        ASSERT_EQ(sliced("StridedSlice", counting({kSize}), {{begin}, {end}, {step}}),
                  to_string(Tensor::vector(expected)))
            << begin << ':' << end << ':' << step;
      }
    }
  }
}

TEST(StridedSlice, HonoursItsMasks) {
  const Tensor x = counting({2, 2, 3});
  EXPECT_EQ(sliced("StridedSlice", x, {{-1}, {0}, {1}}, {{"shrink_axis_mask", 1}}),
            "[[6,7,8],[9,10,11]]");
  EXPECT_EQ(sliced("StridedSlice", x, {{0, 1}, {0, 2}, {1, 1}},
                   {{"ellipsis_mask", 1}, {"shrink_axis_mask", 2}}),
            "[[1,4],[7,10]]");
  EXPECT_EQ(
      sliced("StridedSlice", x, {{0, 0, 0, 0}, {1, 0, 1, 0}, {1, 1, 1, -2}},
             {{"shrink_axis_mask", 5}, {"new_axis_mask", 2}, {"begin_mask", 8}, {"end_mask", 8}}),
      "[[2,0]]");
  EXPECT_EQ(
      sliced("StridedSlice", counting({0}), {{0}, {0}, {-1}}, {{"begin_mask", 1}, {"end_mask", 1}}),
      "[]");
  const auto extreme = [](int64_t value) { return Tensor::vector<int64_t>({value}); };
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  EXPECT_EQ(to_string(run_op("StridedSlice",
                             {Tensor::vector<std::string>({"a", "b"}), extreme(-(kLowest + 1)),
                              extreme(kLowest), extreme(kLowest)})),
            "[\"b\"]");
}

TEST(StridedSlice, RefusesWhatCannotFit) {
  const auto message = [](const std::vector<List>& lists, const Attrs& attrs = {}) {
    return message_of<Error>([&] { sliced("StridedSlice", counting({3}), lists, attrs); });
  };
  EXPECT_THAT(message({{3}, {4}, {1}}, {{"shrink_axis_mask", 1}}),
              HasSubstr("index 3 is out of range"));
  EXPECT_THAT(message({{0}, {1}, {0}}), HasSubstr("must not be zero"));
  EXPECT_THAT(message({{0, 0}, {1, 1}, {1, 1}}), HasSubstr("has 2 indices, but the shape is [3]"));
  EXPECT_THAT(message({{0, 0}, {1}, {1}}), HasSubstr("of one length"));
  EXPECT_THAT(message({{0, 0}, {1, 1}, {1, 1}}, {{"ellipsis_mask", 3}}), HasSubstr("one ellipsis"));
  const Tensor one = ints({1}, {1});
  EXPECT_THROW(
      run_op("StridedSliceGrad", {ints({1}, {3}), one, ints({1}, {2}), one, counting({2})}), Error);
}

TEST(Slice, TakesABlock) {
  EXPECT_EQ(sliced("Slice", counting({3, 3}), {{1, 1}, {-1, 1}}), "[[4],[7]]");
  EXPECT_EQ(sliced("Slice", counting({3}), {{3}, {0}}), "[]");
  for (const auto& [begin, size] : {std::pair(2, 2), {-1, 1}, {4, -1}, {0, -2}})
    EXPECT_THROW(sliced("Slice", counting({3}), {{begin}, {size}}), ExecutionError);
  EXPECT_THROW(sliced("Slice", counting({3}), {{0, 0}, {1, 1}}), ValueError);
}

TEST(Reverse, TurnsTheNamedAxes) {
  EXPECT_EQ(sliced("ReverseV2", counting({2, 3}), {{-1}}), "[[2,1,0],[5,4,3]]");
  EXPECT_EQ(sliced("ReverseV2", counting({2, 3}), {{1, 0}}), "[[5,4,3],[2,1,0]]");
  EXPECT_EQ(sliced("ReverseV2", counting({0}), {{0}}), "[]");
  EXPECT_THROW(sliced("ReverseV2", counting({2}), {{0, -1}}), ExecutionError);
}

TEST(Tile, RepeatsAlongEachAxis) {
  EXPECT_EQ(sliced("Tile", counting({2, 2}), {{2, 2}}),
            "[[0,1,0,1],[2,3,2,3],[0,1,0,1],[2,3,2,3]]");
  EXPECT_EQ(sliced("Tile", counting({2}), {{0}}), "[]");
  EXPECT_THROW(sliced("Tile", counting({2}), {{-1}}), ExecutionError);
  EXPECT_THROW(sliced("Tile", counting({2}), {{1, 1}}), ValueError);
}

TEST(Concat, JoinsAlongAnAxis) {
  const auto joined = [](std::vector<Tensor> inputs, int axis) {
    inputs.push_back(ints({}, {axis}));
    return to_string(run_op("ConcatV2", inputs));
  };
  EXPECT_EQ(joined({counting({2, 1}), counting({2, 0}), counting({2, 2})}, -1),
            "[[0,0,1],[1,2,3]]");
  EXPECT_EQ(joined({counting({1, 2}), counting({2, 2})}, 0), "[[0,1],[0,1],[2,3]]");
  EXPECT_THROW(joined({counting({1, 2}), counting({2, 2})}, 1), ExecutionError);
  EXPECT_THROW(joined({counting({2}), counting({2, 2})}, 0), Error);
  EXPECT_THROW(joined({counting({}), counting({})}, 0), ExecutionError);
}

TEST(SliceOps, HaveGradients) {
  Random random(1);
  const auto sample = [&](const Shape& shape) {
    return random_tensor(random, shape, -1, 1, DType::kFloat64);
  };
  const auto check = [&](std::string_view op, const std::vector<List>& lists,
                         const Attrs& attrs = {}) {
    SCOPED_TRACE(op);
    expect_gradients(
        [&](Inputs in) {
          std::vector<Symbol> symbols = in;
          for (const List& list : lists) symbols.push_back(constant(in[0], list));
          return in[0].graph().apply(op, symbols, attrs);
        },
        {sample({3, 4})});
  };
  check("StridedSlice", {{1, 3}, {2, 0}, {1, -2}}, {{"shrink_axis_mask", 1}});
  check("Slice", {{1, 1}, {-1, 2}});
  check("ReverseV2", {{1}});
  check("Tile", {{2, 3}});
  expect_gradients(
      [](Inputs in) {
        return in[0].graph().apply("ConcatV2",
                                   {in[0], in[1], in[0].graph().constant(ints({}, {-1}))});
      },
      {sample({2, 1}), sample({2, 3})});
}

}  // namespace
}  // namespace hansa::test
