// Gradients through variables, and the errors where they cannot be followed.
#include "hansa/graph/outline.h"
#include "hansa/ops/builtin.h"
#include "hansa/ops/control_flow.h"
#include "tests/autodiff/support.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using ::testing::HasSubstr;
using Symbols = std::vector<Symbol>;
using enum DType;

Tensor pair(double first, double second) { return Tensor::vector<double>({first, second}); }

Symbol variable(const GraphBuilder& graph, const std::string& name = "") {
  return graph.apply("VarHandleOp", {},
                     {{"dtype", kFloat64}, {"shape", Shape{2}}, {"shared_name", name}});
}

Symbol after(const BuiltNode& node, const Symbol& tensor) {
  const GraphBuilder& graph = tensor.graph();
  return graph.output(graph.add("Identity", {tensor}, {}, {.control_inputs = {node.def.name}}));
}

/// Gives the handle, for what comes afterwards.
Symbol write(const Symbol& handle, const Symbol& value, const std::string& how = "") {
  return after(handle.graph().add("Assign" + how + "VariableOp", {handle, value}), handle);
}

Symbol read(const Symbol& handle) {
  return handle.graph().apply("ReadVariableOp", {handle}, {{"dtype", kFloat64}});
}

/// Twice. The state is a counter, the tensor and the handle.
Symbols twice(const Symbol& x, const Symbol& handle, const Body& step) {
  return loop(
      x.graph(), {integer(x, 0), x, handle}, [](Inputs now) { return Symbols{now[0] < 2}; },
      [&](Inputs now) {
        return Symbols{now[0] + 1, step({now[1], now[2]})[0], now[2]};
      });
}

std::string refusal(const BuildOne& build) {
  const GraphBuilder graph(builtin_ops());
  const Symbols x = {graph.placeholder({kFloat64, {2}})};
  const Symbol y = build(x);
  return message_of([&] { gradients(y, x); });
}

TEST(StateGradients, FollowEachValueOfAVariable) {
  const auto build = [](Inputs in) {
    const GraphBuilder& graph = in[0].graph();
    Symbol handle = write(variable(graph), in[0]);
    const Symbol first = read(handle);
    handle = write(write(handle, square(first), "Add"), exp(in[1]), "Sub");
    const Symbol second = graph.apply("ResourceGather", {handle, graph.constant(ints({2}, {1, 1}))},
                                      {{"dtype", kFloat64}});
    handle = write(handle, first * second);
    const Symbol third = read(handle);
    return third * read(write(after(third.node(), handle), graph.constant(pair(2, 3))));
  };
  expect_two_orders(build, {pair(0.3, -0.4), pair(0.1, 0.7)});
}

TEST(StateGradients, FindAVariableByItsName) {
  const auto build = [](Inputs in) {
    const Symbol set = write(variable(in[0].graph(), "shared"), in[0]);
    return square(read(after(set.node(), variable(in[0].graph(), "shared"))));
  };
  expect_two_orders(build, {pair(0.3, -0.4)});
}

TEST(StateGradients, FollowAnInitializerAndAReference) {
  const GraphBuilder graph(builtin_ops());
  const Symbols x = {graph.placeholder({kFloat64, {2}})};
  const Symbol held = graph.apply("VariableV2", {}, {{"dtype", kFloat64}, {"shape", Shape{2}}});
  const Symbol y = square(held);
  graph.add_initializer(graph.add("Assign", {held, 3 * x[0]}).def.name);
  Subgraph subgraph{.inputs = {x[0].endpoint()},
                    .input_specs = specs_of(x),
                    .outputs = {gradients(y, x)[0].endpoint()},
                    .init_op = graph.add_init_op()};
  subgraph.graph = graph.build();
  EXPECT_TRUE(close(run_subgraph(subgraph, {pair(1, 2)})[0], pair(18, 36)));
}

TEST(StateGradients, UseWhatALoopReadThoughTheVariableChangesLater) {
  const auto build = [](Inputs in) {
    const Symbol handle = write(variable(in[0].graph()), in[1]);
    const Symbols last =
        twice(in[0], handle, [](Inputs now) { return Symbols{tanh(now[0] * read(now[1]))}; });
    return last[1] + read(write(last[2], last[1], "Add"));
  };
  expect_two_orders(build, {pair(0.3, -0.4), pair(0.9, 0.7)});
}

TEST(StateGradients, AreRefusedAndNotZeroWhereStateHidesTheWay) {
  const auto filled = [](const Symbol& x) {
    return write(variable(x.graph()), x.graph().constant(pair(1, 2)));
  };
  const Body adds = [](Inputs now) { return Symbols{read(write(now[1], now[0], "Add"))}; };
  EXPECT_THAT(refusal([&](Inputs x) { return read(twice(x[0], filled(x[0]), adds)[2]); }),
              HasSubstr("(While): it changes a variable or other state that is read later"));
  EXPECT_THAT(refusal([&](Inputs x) { return twice(x[0], filled(x[0]), adds)[1]; }),
              HasSubstr("its step changes a variable that the next step reads"));
  EXPECT_THAT(refusal([&](Inputs x) {
                const GraphBuilder& graph = x[0].graph();
                const Symbol handle = filled(x[0]);
                const Symbol places = graph.constant(ints({2}, {1, 0}));
                return read(after(graph.add("ResourceScatterAdd", {handle, places, x[0]}), handle));
              }),
              HasSubstr("(ResourceScatterAdd): it changes a variable"));
  EXPECT_THAT(refusal([&](Inputs x) {
                const GraphBuilder& graph = x[0].graph();
                const Symbol set = write(variable(graph, "shared"), x[0]);
                const Body reads = [&](Inputs) { return Symbols{read(variable(graph, "shared"))}; };
                return branch(after(set.node(), integer(set, 0)), {}, {reads})[0];
              }),
              HasSubstr("a variable that a function finds by name"));
  EXPECT_THAT(
      refusal([](Inputs x) {
        const GraphBuilder& graph = x[0].graph();
        const Symbol stack = graph.apply("StackV2", {integer(x[0], 1)}, {{"elem_type", kFloat64}});
        return graph.apply("StackPopV2", {after(graph.add("StackPushV2", {stack, x[0]}), stack)},
                           {{"elem_type", kFloat64}});
      }),
      HasSubstr("(StackPopV2): this op has no gradient"));
}

TEST(StateGradients, AreRefusedThroughComplexNumbersAndAFrameworksOwnRule) {
  EXPECT_THAT(refusal([](Inputs x) { return cast(cast(x[0], kComplex128), kFloat64); }),
              HasSubstr("complex numbers"));
  EXPECT_THAT(refusal([](Inputs x) {
                return x[0].graph().apply("IdentityN", {stop_gradient(x[0]), x[0]},
                                          {{"_gradient_op_type", "CustomGradient-1"}});
              }),
              HasSubstr("a gradient of its own"));
}

}  // namespace
}  // namespace hansa::test
