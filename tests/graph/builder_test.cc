// The builder of graphs.
#include <gmock/gmock.h>

#include <cmath>

#include "hansa/graph/builder.h"
#include "hansa/ops/builtin.h"
#include "hansa/ops/math.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"
#include "tests/support/stateful.h"

namespace hansa::test {
namespace {

using ::testing::HasSubstr;

constexpr DType kFloat = DType::kFloat32;
constexpr DType kInt = DType::kInt32;

TEST(GraphBuilder, MakesNamesUniqueAndFindsThem) {
  const GraphBuilder graph(builtin_ops());
  const Symbol x = graph.placeholder({kFloat, {2, 3}}, "x");
  EXPECT_EQ(graph.placeholder({kInt}, "x_1").endpoint().node, "x_1");
  EXPECT_EQ(graph.placeholder({kInt}, "x").endpoint().node, "x_2");
  graph.add("Unpack", {x}, {{"num", 2}}, {.name = "rows", .device = "/CPU:0"});
  EXPECT_EQ(graph.tensor("rows:1").info().spec(), (TensorSpec{kFloat, {3}}));
  EXPECT_EQ(graph.tensor("x").endpoint(), x.endpoint());
  EXPECT_EQ(graph.node("rows").def.device, "/CPU:0");
  EXPECT_EQ(graph.find("y"), nullptr);
  EXPECT_THAT(message_of([&] { graph.tensor("y:0"); }), HasSubstr("no node 'y'"));
  EXPECT_THAT(message_of([&] { graph.tensor("rows:2"); }), HasSubstr("has no output 2"));
}

TEST(GraphBuilder, ChecksANodeBeforeAddingIt) {
  const GraphBuilder graph(builtin_ops());
  const Symbol x = graph.placeholder({kFloat, {2, 3}});
  const Symbol n = graph.placeholder({kInt});
  const Symbol stranger = GraphBuilder(builtin_ops()).placeholder({kFloat});
  EXPECT_THAT(message_of([&] { graph.apply("MatMull", {x, x}); }), HasSubstr("mean 'MatMul'"));
  EXPECT_THAT(message_of([&] { matmul(x, x); }), HasSubstr("MatMul(float32[2,3], float32[2,3])"));
  EXPECT_THROW(graph.apply("AddV2", {x, n}), TypeError);
  EXPECT_THAT(message_of([&] { graph.apply("Neg", {stranger}); }), HasSubstr("another graph"));
  EXPECT_THAT(message_of([&] { graph.output(stranger.node()); }), HasSubstr("another graph"));
  EXPECT_THROW(graph.apply("Neg", {Symbol()}), ValueError);
  EXPECT_THROW(graph.add("NoOp", {}, {}, {.control_inputs = {"gone"}}), ValueError);
  EXPECT_THROW(graph.add_initializer("gone"), ValueError);
  EXPECT_EQ(graph.size(), 2);
}

TEST(GraphBuilder, RefinesWhatIsKnownOfATensor) {
  const Symbol x = GraphBuilder(builtin_ops()).placeholder({kFloat, {kUnknown, 3}});
  x.refine({kFloat, {2, kUnknown}});
  EXPECT_EQ(x.shape(), Shape({2, 3}));
  EXPECT_THROW(x.refine_shape({4, 3}), ValueError);
  EXPECT_THROW(x.refine({kInt, {2, 3}}), ValueError);
}

TEST(GraphBuilder, CallsLibraryFunctionsThatShareAName) {
  const auto both = [](Inputs x) {
    const GraphBuilder& graph = x[0].graph();
    const std::string add = graph.add_function(binary_function("f", "AddV2"));
    const std::string multiply = graph.add_function(binary_function("f", "Mul"));
    EXPECT_EQ(graph.add_function(binary_function("f", "AddV2")), add);
    EXPECT_EQ(graph.add_function(binary_function("Mul", "Sub")), "Mul_1");
    EXPECT_THROW(graph.call("g", x), ValueError);
    EXPECT_THROW(graph.call(add, {x[0]}), ValueError);
    return stack({graph.call(add, x)[0], graph.call(multiply, x)[0]});
  };
  EXPECT_TRUE(close(run(both, {Tensor::scalar(3), Tensor::scalar(4)}), ints({2}, {7, 12})));
}

TEST(GraphBuilder, InfersTheShapesOfACallUnlessAnOpIsUnknown) {
  const GraphBuilder graph(builtin_ops());
  const Symbol row = graph.placeholder({kInt, {3}});
  const Symbol column = graph.placeholder({kInt, {2, 1}});
  graph.add_function(binary_function("inner", "AddV2"));
  graph.add_function(binary_function("outer", "inner"));
  graph.add_function(binary_function("opaque", "Mystery"));
  EXPECT_EQ(graph.call("outer", {row, column})[0].shape(), Shape({2, 3}));
  EXPECT_THROW(graph.call("outer", {row, graph.placeholder({kInt, {4}})}), ValueError);
  EXPECT_EQ(graph.call("opaque", {row, column})[0].shape(), Shape::unknown_rank());
}

}  // namespace
}  // namespace hansa::test
