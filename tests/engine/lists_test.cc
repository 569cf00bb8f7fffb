// Tensor lists and tensor arrays.
#include "hansa/ops/tf/tensor_list.h"
#include "tests/engine/support.h"

namespace hansa::test {
namespace {

constexpr DType kInt = DType::kInt32;
const Attrs kOfInts = {{"element_dtype", kInt}};

class Lists : public ::testing::Test {
 protected:
  Symbol number(int32_t value) { return int32(graph, value); }
  Symbol vector(const std::vector<int32_t>& values) {
    return graph.constant(Tensor::vector(values));
  }
  Symbol op(const std::string& name, const Symbols& inputs) {
    return graph.apply("TensorList" + name, inputs, kOfInts);
  }
  Symbol empty(int32_t capacity = -1) {
    return graph.apply("EmptyTensorList", {any, number(capacity)}, kOfInts);
  }
  Symbol of(const std::vector<int32_t>& values) { return op("FromTensor", {vector(values), any}); }
  Symbol stack(const Symbol& list) { return op("Stack", {list, any}); }

  /// The length of a list that a loop fills, and how many of its appends made a copy.
  Texts append_in_loop(int32_t count, bool keeps_old_list) {
    const std::vector<DType> state = {DType::kVariant, kInt, DType::kVariant};
    const FunctionRef cond = define(graph, "cond", state, [&](Inputs in) {
      const GraphBuilder& g = in[0].graph();
      return Symbols{g.apply("Less", {g.apply("TensorListLength", {in[0]}), int32(g, count)})};
    });
    const FunctionRef body = define(graph, "body", state, [&](Inputs in) {
      const GraphBuilder& g = in[0].graph();
      const Symbol before = g.apply("Address", {in[0]});
      const Symbol list = g.apply("TensorListPushBack", {in[0], in[1]});
      const Symbol copied = g.apply("NotEqual", {before, g.apply("Address", {list})});
      return Symbols{list, in[1] + cast(copied, kInt), keeps_old_list ? in[0] : in[2]};
    });
    const Symbols out = outputs_of(
        graph, graph.add("While", {empty(), number(0), of({})}, {{"cond", cond}, {"body", body}}));
    return results({op("Length", {out[0]}), out[1]});
  }

  GraphBuilder graph{test_ops()};
  Symbol any = number(-1);
};

TEST_F(Lists, StayUnsharedThroughALoop) {
  EXPECT_EQ(append_in_loop(100'000, false), (Texts{"100000", "0"}));
  EXPECT_EQ(append_in_loop(50, true), (Texts{"50", "50"}));
}

TEST_F(Lists, AreValues) {
  const Symbol list = of({1, 2, 3});
  const Symbols popped = outputs_of(graph, graph.add("TensorListPopBack", {list, any}, kOfInts));
  EXPECT_EQ(
      results({stack(op("SetItem", {list, number(0), number(9)})),
               stack(op("PushBack", {list, number(4)})), stack(popped[0]), popped[1],
               stack(op("Resize", {op("Resize", {list, number(1)}), number(3)})), stack(list)}),
      (Texts{"[9,2,3]", "[1,2,3,4]", "[1,2]", "3", "[1,0,0]", "[1,2,3]"}));
}

TEST_F(Lists, ScatterGatherSplitAndJoin) {
  const Symbol scattered = op("Scatter", {vector({7, 8}), vector({3, 0}), any});
  const Symbol lengths = graph.constant(Tensor::vector<int64_t>({1, 0, 2}));
  const Symbol parts = op("Split", {vector({4, 5, 6}), vector({-1}), lengths});
  EXPECT_EQ(results({stack(scattered), op("Gather", {scattered, vector({3, 1}), any}),
                     op("GetItem", {parts, number(2), any}), op("Concat", {parts}),
                     stack(op("ConcatLists", {of({1}), scattered}))}),
            (Texts{"[8,0,0,7]", "[7,0]", "[5,6]", "[4,5,6]", "[1,8,0,0,7]"}));
}

TEST_F(Lists, CarryGradients) {
  const Symbol sparse = op("SetItem", {op("Reserve", {any, number(3)}), number(1), number(10)});
  EXPECT_EQ(results({stack(graph.apply("AddN", {sparse, of({1, 2, 3}), sparse})),
                     stack(graph.apply("ZerosLike", {of({1, 2})}))}),
            (Texts{"[1,22,3]", "[0,0]"}));
  EXPECT_THAT(failure({stack(graph.apply("AddN", {sparse, of({1})}))}),
              HasSubstr("lists of 3 and 1 items"));
}

TEST_F(Lists, NameWhatIsWrong) {
  EXPECT_THAT(failure({op("GetItem", {of({1}), number(1), any})}),
              HasSubstr("index 1 is out of range for a list of 1"));
  EXPECT_THAT(failure({op("PushBack", {empty(0), any})}), HasSubstr("full"));
  EXPECT_THAT(failure({op("PopBack", {empty(), any})}), HasSubstr("empty list"));
  EXPECT_THAT(failure({stack(empty())}), HasSubstr("items' shape"));
  EXPECT_THAT(failure({stack(op("PushBack", {of({1}), vector({1})}))}), HasSubstr("[] and [1]"));
}

TEST(TensorList, AgreesWithAVectorWhileOldVersionsLive) {
  Random random(1);
  using Version = std::pair<internal::TensorList, std::vector<int32_t>>;
  std::vector<Version> versions = {{internal::TensorList({kInt, {}}), {}}};
  for (int32_t step = 1; step < 200; ++step) {
    auto [list, model] = versions[random.below(versions.size())];
    model.resize(random.below(random.below(2) == 0 ? 40 : 1500));
    list.resize(std::ssize(model));
    for (size_t index = random.below(50); index < model.size(); index += 1 + random.below(90))
      list.set(static_cast<int64_t>(index), Tensor::scalar(model[index] = step));
    versions.emplace_back(list, model);
  }
  for (const auto& [list, model] : versions) EXPECT_EQ(list.stack({}).to_vector<int32_t>(), model);
}

TEST(TensorList, BoundsItsNesting) {
  Tensor inner(DType::kVariant, {});
  const auto nest = [&] {
    for (int depth = 0; depth < 1000; ++depth) {
      auto list = std::make_shared<internal::TensorList>(TensorSpec{DType::kVariant, {}});
      list->push(inner);
      inner = Tensor::scalar<Handle>(list);
    }
  };
  EXPECT_THAT(message_of<LimitError>(nest), HasSubstr("nested more than"));
}

TEST_F(Lists, TensorArraysAreWrittenAndReadOnce) {
  const Attrs ints = {{"dtype", kInt}};
  const Symbols array = outputs_of(graph, graph.add("TensorArrayV3", {number(3)}, ints));
  const Symbol flow =
      graph.apply("TensorArrayScatterV3", {array[0], vector({2, 0}), vector({5, 6}), array[1]});
  const Symbol all = graph.apply("TensorArrayGatherV3", {array[0], vector({0, 1, 2}), flow}, ints);
  EXPECT_EQ(results({all}), Texts{"[6,0,5]"});
  EXPECT_THAT(failure({all, graph.apply("TensorArrayReadV3", {array[0], number(2), flow}, ints)}),
              HasSubstr("cleared"));
  EXPECT_THAT(failure({graph.apply("TensorArrayWriteV3", {array[0], number(2), any, flow})}),
              HasSubstr("already written"));
}

}  // namespace
}  // namespace hansa::test
