// Resource and reference variables: their ops, aliasing and order.
#include "tests/engine/support.h"

namespace hansa::test {
namespace {

constexpr DType kInt = DType::kInt32;

class Variables : public ::testing::Test {
 protected:
  Symbol list(const std::vector<int32_t>& values) { return graph.constant(Tensor::vector(values)); }
  Symbol handle(const std::string& name, const std::string& container = "",
                const Shape& shape = Shape::unknown_rank()) {
    return graph.apply(
        "VarHandleOp", {},
        {{"dtype", kInt}, {"shape", shape}, {"shared_name", name}, {"container", container}});
  }
  Symbol reference(const Shape& shape) {
    return graph.apply("VariableV2", {}, {{"dtype", kInt}, {"shape", shape}});
  }
  Symbol after(const std::string& node, std::string_view op, const Symbols& inputs,
               Attrs attrs = {}) {
    return graph.output(graph.add(op, inputs, std::move(attrs), {.control_inputs = {node}}));
  }
  static const std::string& name(const Symbol& tensor) { return tensor.node().def.name; }
  /// A fresh [[1,2],[3,4],[5,6]] once `op` has been applied to it.
  Symbol changed(std::string_view op, Symbols inputs, Attrs attrs = {}) {
    const Symbol v = variable(fmt::format("v{}", graph.size()),
                              graph.constant(ints({3, 2}, {1, 2, 3, 4, 5, 6})));
    inputs.insert(inputs.begin(), v);
    return read(v, {graph.add(op, inputs, std::move(attrs)).def.name});
  }

  GraphBuilder graph{test_ops()};
};

TEST_F(Variables, StartFreshOnEachCall) {
  const Symbol v = variable("v", list({1, 2}));
  const std::string added = write("AssignAddVariableOp", v, list({10, 20}));
  EXPECT_EQ(results({read(v, {write("AssignSubVariableOp", v, list({1, 1}), {added})})}),
            Texts{"[10,21]"});
}

TEST_F(Variables, OnlyWritesThatAreNeededRun) {
  const Symbol v = variable("v", int32(graph, 1));
  write("AssignVariableOp", v, int32(graph, 2));
  EXPECT_EQ(results({read(v)}), Texts{"1"});
}

TEST_F(Variables, AReadKeepsItsValueThroughLaterWrites) {
  const Symbol v = variable("v", list({1, 2}));
  const Symbol step = list({1, 1});
  const Symbol first = read(v, {write("AssignAddVariableOp", v, step)});
  const Symbol second = read(v, {write("AssignAddVariableOp", v, step, {name(first)})});
  const Symbol doubled = read(v, {write("AssignAddVariableOp", v, second)});
  EXPECT_EQ(results({first, second, doubled}), (Texts{"[2,3]", "[3,4]", "[6,8]"}));
}

TEST_F(Variables, ArithmeticOnAReadLeavesTheVariableAlone) {
  const Symbol v = variable("v", exp(zeros(graph, {DType::kFloat32, {5000}})));
  const Symbol total = reduce_sum(read(v, {}, DType::kFloat32) * 3 + 1);
  EXPECT_EQ(results({total, reduce_sum(read(v, {name(total)}, DType::kFloat32))}),
            (Texts{"20000", "5000"}));
}

TEST_F(Variables, AnArgumentThatInitializesOneIsNotChanged) {
  const Symbol x = graph.placeholder({kInt, {2}});
  const Symbol v = variable("v", x);
  Subgraph subgraph = subgraph_of(graph, {read(v, {write("AssignAddVariableOp", v, x)})});
  subgraph.inputs = {x.endpoint()};
  subgraph.input_specs = {x.info().spec()};
  const Tensor argument = ints({2}, {1, 2});
  for (const bool optimize : {true, false})
    EXPECT_EQ(to_string(call(*load(subgraph, optimize), 0, {argument})[0]), "[2,4]");
  EXPECT_EQ(to_string(argument), "[1,2]");
}

TEST_F(Variables, AWriteIsInPlaceOnceNoReadIsAlive) {
  // Writes to a constant would be folded, and leave no buffer to look at.
  const Symbol v = variable("v", cast(random_uniform(list({2})), DType::kInt32));
  const auto address = [&](const Texts& before) {
    return graph.apply("Address",
                       {read(v, {write("AssignAddVariableOp", v, list({1, 1}), before)})});
  };
  const Symbol first = address({});
  EXPECT_EQ(results({equal(first, address({name(first)}))}), Texts{"true"});
}

TEST_F(Variables, AreKnownByContainerAndName) {
  const Texts written = {write("AssignVariableOp", handle("v"), int32(graph, 1))};
  Symbols outputs;
  for (const Symbol& other : {handle("v"), handle("w"), handle("v", "elsewhere"), handle("")})
    outputs.push_back(after(written[0], "VarIsInitializedOp", {other}));
  EXPECT_EQ(join(results(outputs)), "true, false, false, false");
}

TEST_F(Variables, TwoArgumentsMayBeOneVariable) {
  define(graph, "f", {DType::kResource, DType::kResource}, [](Inputs in) {
    const Symbol before = read(in[1]);
    const std::string done =
        write("AssignAddVariableOp", in[0], int32(in[0].graph(), 5), {name(before)});
    return Symbols{before, read(in[1], {done})};
  });
  EXPECT_EQ(results(graph.call("f", {variable("v", int32(graph, 1)), handle("v")})),
            (Texts{"1", "6"}));
}

TEST_F(Variables, OneFunctionServesVariablesOfDifferentShapes) {
  const FunctionRef get =
      define(graph, "get", {DType::kResource}, [](Inputs in) { return Symbols{read(in[0]) + 1}; });
  Symbols outputs;
  for (const Symbol& v : {variable("v", list({1})), variable("w", list({1, 2, 3}))}) {
    outputs.push_back(
        graph.apply("If", {int32(graph, 1), v},
                    {{"then_branch", get}, {"else_branch", get}, {"Tout", std::vector{kInt}}}));
  }
  EXPECT_EQ(results(outputs), (Texts{"[2]", "[2,3,4]"}));
}

TEST_F(Variables, OneWithAnOpenShapeMayChangeIt) {
  const Symbol v = handle("v");
  const std::string first = write("AssignVariableOp", v, list({1}));
  const std::string second = write("AssignVariableOp", v, list({1, 2, 3}), {first});
  EXPECT_EQ(results({read(v, {second}), after(second, "VariableShape", {v})}),
            (Texts{"[1,2,3]", "[3]"}));
  EXPECT_THAT(failure({read(v, {write("AssignAddVariableOp", v, list({1, 2}), {second})})}),
              HasSubstr("the variable has the shape [3], but its update has [2]"));
}

TEST_F(Variables, MisuseIsAnError) {
  EXPECT_THAT(failure({read(handle("u"))}), HasSubstr("'u' is used before it is initialized"));
  const Symbol v = variable("v", list({1, 2}));
  EXPECT_THAT(failure({read(v, {}, DType::kFloat64)}), HasSubstr("holds int32[2], not float64"));
  EXPECT_THAT(
      failure({read(v, {write("AssignVariableOp", v, graph.constant(floats({2}, {1, 2})))})}),
      HasSubstr("cannot be assigned float32[2]"));
  EXPECT_THROW(write("AssignVariableOp", v, list({1})), ValueError);
  EXPECT_THAT(failure({read(handle("v", "", {9})) + 1}),
              HasSubstr("should be int32[9], but is int32[2]"));
}

TEST_F(Variables, GradientDescentAndGather) {
  const Symbol v = variable("v", graph.constant(floats({3}, {1, 2, 3})));
  const BuiltNode& step =
      graph.add("ResourceApplyGradientDescent",
                {v, graph.constant(floats({}, {0.5})), graph.constant(floats({3}, {2, 2, 8}))});
  const auto gather = [&](const std::vector<int32_t>& indices) {
    return after(step.def.name, "ResourceGather", {v, list(indices)}, {{"dtype", DType::kFloat32}});
  };
  EXPECT_EQ(results({gather({2, 0, 1})}), Texts{"[-1,0,1]"});
  EXPECT_THAT(failure({gather({0, 3})}), HasSubstr("index 3, at position 1, is not in [0, 3)"));
}

TEST_F(Variables, ScatterByRow) {
  const Symbol rows = graph.constant(ints({2, 2}, {10, 20, 30, 40}));
  EXPECT_EQ(results({changed("ResourceScatterAdd", {list({2, 2}), rows}),
                     changed("ResourceScatterSub", {list({0}), int32(graph, 1)}),
                     changed("ResourceScatterUpdate", {list({1, 0}), rows}),
                     changed("ResourceScatterUpdate", {int32(graph, 1), int32(graph, 0)})}),
            (Texts{"[[1,2],[3,4],[45,66]]", "[[0,1],[3,4],[5,6]]", "[[30,40],[10,20],[5,6]]",
                   "[[1,2],[0,0],[5,6]]"}));
  EXPECT_THAT(failure({changed("ResourceScatterAdd", {list({0, -1}), rows})}),
              HasSubstr("index -1"));
  EXPECT_THAT(failure({changed("ResourceScatterAdd", {list({0}), rows})}),
              HasSubstr("must have the shape [1,2], got [2,2]"));
}

TEST_F(Variables, ScatterByElementAndAssignToASlice) {
  const Symbol places = graph.constant(ints({2, 2}, {0, 1, 2, 0}));
  EXPECT_EQ(results({changed("ResourceScatterNdUpdate", {places, list({8, 9})}),
                     changed("ResourceScatterNdAdd", {list({1}), list({8, 9})}),
                     changed("ResourceStridedSliceAssign",
                             {list({2}), list({0}), list({-2}), list({8, 9})}, {{"end_mask", 1}})}),
            (Texts{"[[1,8],[3,4],[9,6]]", "[[1,2],[11,13],[5,6]]", "[[8,9],[3,4],[8,9]]"}));
  EXPECT_THAT(failure({changed("ResourceScatterNdUpdate", {list({0, 2}), int32(graph, 1)})}),
              HasSubstr("index 2, at position 1, is not in [0, 2)"));
  EXPECT_THAT(failure({changed("ResourceScatterNdUpdate", {list({0, 0, 0}), int32(graph, 1)})}),
              HasSubstr("do not fit a variable of shape [3,2]"));
  EXPECT_THAT(
      failure({changed("ResourceStridedSliceAssign", {list({0}), list({1}), list({1}), places})}),
      HasSubstr("the slice has the shape [1,2], but the value has [2,2]"));
}

TEST_F(Variables, AReferenceIsReadWhenItsConsumerRuns) {
  const Symbol v = reference({});
  graph.add_initializer(write("Assign", v, int32(graph, 1)));
  const Symbol before = v * 1;
  const Symbol added = after(name(before), "AssignAdd", {v, int32(graph, 10)});
  const Symbol between = after(name(added), "Neg", {v});
  const Symbol taken = after(name(between), "AssignSub", {added, int32(graph, 3)});
  define(graph, "same", {kInt}, [](Inputs in) { return in; });
  EXPECT_EQ(results({before, between, graph.apply("same", {taken}), taken}),
            (Texts{"1", "-11", "8", "8"}));
}

TEST_F(Variables, AReferenceKeepsItsShapeUnlessToldOtherwise) {
  const Symbol v = reference(Shape::unknown_rank());
  const Symbol first = graph.apply("Assign", {v, list({1})});
  EXPECT_EQ(results({graph.apply("IsVariableInitialized", {reference({})}),
                     graph.apply("Assign", {first, list({1, 2})}, {{"validate_shape", false}})}),
            (Texts{"false", "[1,2]"}));
  EXPECT_THAT(failure({graph.apply("Assign", {first, list({1, 2})})}),
              HasSubstr("holds int32[1], and cannot be assigned int32[2]"));
  EXPECT_THAT(message_of<TypeError>([&] {
                results({graph.apply("Assign", {list({1}), list({2})})});
              }),
              HasSubstr("must be a reference variable"));
}

}  // namespace
}  // namespace hansa::test
