// Calls, functional control flow, assertions, and the random streams of functions.
#include <set>

#include "tests/engine/support.h"

namespace hansa::test {
namespace {

constexpr DType kInt = DType::kInt32;

class Functions : public ::testing::Test {
 protected:
  FunctionRef unary(const std::string& name, const BuildOne& body) {
    return define(graph, name, {kInt}, [&](Inputs in) { return Symbols{body(in)}; });
  }
  static Symbols partitioned(const FunctionRef& function, const Symbols& arguments,
                             std::vector<DType> dtypes = {kInt}) {
    const GraphBuilder& graph = arguments[0].graph();
    return outputs_of(graph, graph.add("PartitionedCall", arguments,
                                       {{"f", function}, {"Tout", std::move(dtypes)}}));
  }
  static Symbol choose(const Symbol& condition, const FunctionRef& if_true,
                       const FunctionRef& if_false, const Symbol& argument, DType dtype = kInt) {
    return condition.graph().apply(
        "StatelessIf", {condition, argument},
        {{"then_branch", if_true}, {"else_branch", if_false}, {"Tout", std::vector{dtype}}});
  }
  static Symbol uniform(const GraphBuilder& graph, int64_t seed) {
    return graph.apply("RandomUniform", {shape_constant(graph, {1})},
                       {{"dtype", DType::kFloat32}, {"seed", seed}});
  }
  /// Two draws in each of three iterations.
  Subgraph draws(int64_t seed) {
    const std::vector dtypes = {kInt, DType::kFloat32};
    const FunctionRef draw = define(
        graph, "draw", {kInt}, [&](Inputs in) { return Symbols{uniform(in[0].graph(), seed)}; });
    const FunctionRef more =
        define(graph, "more", dtypes, [](Inputs in) { return Symbols{in[0] < 3}; });
    const FunctionRef step = define(graph, "step", dtypes, [&](Inputs in) {
      const GraphBuilder& g = in[0].graph();
      return Symbols{in[0] + 1, g.apply("ConcatV2", {in[1], g.apply(draw.name, {in[0]}),
                                                     g.apply(draw.name, {in[0]}), int32(g, 0)})};
    });
    const BuiltNode& loop =
        graph.add("StatelessWhile", {int32(graph, 0), graph.constant(floats({0}, {}))},
                  {{"cond", more}, {"body", step}});
    return subgraph_of(graph, {graph.output(loop, 1)});
  }
  /// A function that calls others by name, written out since a builder would refuse some.
  static Function calling(const std::string& name, const Texts& callees) {
    Function function{.signature = Signature::parse(name + "(x: int32) -> (y: int32)")};
    Endpoint last{"x"};
    for (const std::string& callee : callees) {
      const std::string node = fmt::format("n{}", function.nodes.size());
      function.nodes.push_back({node, callee, {last}});
      last = {node, 0, "y"};
    }
    function.ret["y"] = last;
    return function;
  }
  static Subgraph call_of(const std::string& name, std::vector<Function> functions) {
    return {Graph({{"x", "Placeholder"}, {"y", name, {{"x"}}}}, Library(std::move(functions))),
            {{"x"}},
            {{kInt}},
            {{"y"}}};
  }

  GraphBuilder graph{test_ops()};
};

TEST_F(Functions, NestedCallsOfEveryKindAreInlined) {
  const FunctionRef twice = unary("twice", [](Inputs in) { return in[0] * 2; });
  const FunctionRef both = define(graph, "both", {kInt, kInt}, [&](Inputs in) {
    return Symbols{in[0].graph().apply("twice", {in[1]}), partitioned(twice, {in[0]})[0] + 1,
                   in[0]};
  });
  EXPECT_EQ(results(partitioned(both, {int32(graph, 3), int32(graph, 10)}, {kInt, kInt, kInt})),
            (Texts{"20", "7", "3"}));
}

TEST_F(Functions, ResultsFollowTheSignatureNotTheNames) {
  graph.add_function(
      {.signature = Signature::parse("f(p: int32, q: int32) -> (z: int32, a: int32)"),
       .ret = {{"z", {"p"}}, {"a", {"q"}}}});
  EXPECT_EQ(results(graph.call("f", {int32(graph, 1), int32(graph, 2)})), (Texts{"1", "2"}));
}

TEST_F(Functions, AttributesFillPlaceholders) {
  graph.add_function(
      {.signature = Signature::parse("negate(x: T) -> (y: T)"),
       .nodes =
           {{.name = "n", .op = "Neg", .inputs = {{"x"}}, .attrs = {{"T", AttrPlaceholder{"T"}}}}},
       .ret = {{"y", {"n", 0, "y"}}}});
  EXPECT_EQ(results({graph.apply("negate", {int32(graph, 2)}),
                     graph.apply("negate", {graph.constant(floats({}, {0.5}))})}),
            (Texts{"-2", "-0.5"}));
}

TEST_F(Functions, StatefulNodesRunThoughNoOutputUsesThem) {
  const FunctionRef bump = define(graph, "bump", {DType::kResource, kInt}, [](Inputs in) {
    write("AssignAddVariableOp", in[0], in[1]);
    return Symbols{in[1]};
  });
  define(graph, "outer", {DType::kResource, kInt}, [&](Inputs in) {
    partitioned(bump, in);
    return Symbols{in[1]};
  });
  const Symbol v = variable("v", int32(graph, 1));
  graph.apply("bump", {v, int32(graph, 100)});  // Nothing needs this call.
  const Symbol needed = graph.apply("outer", {v, int32(graph, 10)});
  EXPECT_EQ(results({read(v, {needed.node().def.name})}), Texts{"11"});
}

TEST_F(Functions, ControlOutputsRun) {
  const BuildMany body = [](Inputs in) {
    in[0].graph().add("FloorDiv", {in[0], in[0]}, {}, {.name = "check"});
    return in;
  };
  define(graph, "careless", {kInt}, body);
  define(graph, "careful", {kInt}, body, {"check"});
  const auto run = [&](const char* name) {
    call(*load(subgraph_of(graph, {graph.apply(name, {int32(graph, 0)})}), false));
  };
  run("careless");
  EXPECT_THAT(message_of<ExecutionError>([&] { run("careful"); }), HasSubstr("careful::check"));
}

TEST_F(Functions, AnOpThatCallsAStatefulFunctionIsNeitherMergedNorDropped) {
  const FunctionRef bump = define(graph, "bump", {DType::kResource}, [](Inputs in) {
    write("AssignAddVariableOp", in[0], int32(in[0].graph(), 1));
    return Symbols{int32(in[0].graph(), 0)};
  });
  const Symbol v = variable("v", int32(graph, 0));
  const Symbol yes = int32(graph, 1);
  const Texts needed = {choose(yes, bump, bump, v).node().def.name,
                        choose(yes, bump, bump, v).node().def.name};
  choose(yes, bump, bump, v);
  EXPECT_EQ(results({read(v, needed)}), Texts{"2"});
}

TEST_F(Functions, IfTakesAnyCondition) {
  const FunctionRef keep = unary("keep", [](Inputs in) { return in[0]; });
  const FunctionRef negate = unary("negate", [](Inputs in) { return -in[0]; });
  Symbols outputs;
  for (const Tensor& condition :
       {Tensor::scalar(true), floats({}, {0.5}), Tensor::scalar<std::string>("a"), ints({1}, {0}),
        Tensor::scalar(false), ints({}, {0}), Tensor::scalar<std::string>(""), ints({0}, {})})
    outputs.push_back(choose(graph.constant(condition), keep, negate, int32(graph, 1)));
  EXPECT_EQ(join(results(outputs)), "1, 1, 1, 1, -1, -1, -1, -1");
}

TEST_F(Functions, CaseFallsBackToItsLastBranch) {
  AttrList branches;
  for (const int add : {10, 20, 30})
    branches.functions.push_back(unary("branch", [&](Inputs in) { return in[0] + add; }));
  Symbols outputs;
  for (const int index : {0, 1, 2, 3, -1}) {
    outputs.push_back(graph.apply("Case", {int32(graph, index), int32(graph, 1)},
                                  {{"branches", branches}, {"Tout", std::vector{kInt}}}));
  }
  EXPECT_EQ(join(results(outputs)), "11, 21, 31, 31, 31");
}

TEST_F(Functions, WhileRunsAsLongAsItsConditionHolds) {
  const FunctionRef left =
      define(graph, "left", {kInt, kInt}, [](Inputs in) { return Symbols{in[0]}; });
  const FunctionRef step = define(graph, "step", {kInt, kInt}, [](Inputs in) {
    return Symbols{in[0] - 1, in[1] * in[0]};
  });
  const auto factorial = [&](int n, const FunctionRef& body) {
    return graph.output(
        graph.add("While", {int32(graph, n), int32(graph, 1)}, {{"cond", left}, {"body", body}}),
        1);
  };
  EXPECT_EQ(results({factorial(5, step), factorial(0, step)}), (Texts{"120", "1"}));
  EXPECT_THAT(failure({factorial(5, left)}), HasSubstr("must return 2 tensors, but returns 1"));
}

TEST_F(Functions, AFailedAssertionShowsItsData) {
  const auto checked = [&](bool holds) {
    const BuiltNode& check =
        graph.add("Assert", {graph.constant(Tensor::scalar(holds)),
                             graph.constant(Tensor::scalar<std::string>("x is")),
                             graph.constant(ints({4}, {1, 2, 3, 4}))});
    return graph.output(
        graph.add("Identity", {int32(graph, 7)}, {}, {.control_inputs = {check.def.name}}));
  };
  EXPECT_THAT(failure({checked(false)}), HasSubstr("(Assert): assertion failed: x is [1,2,3,...]"));
  EXPECT_EQ(results({checked(true)}), Texts{"7"});
}

TEST_F(Functions, AllMissingOpsAreListedBeforeAnythingRuns) {
  const FunctionRef inner =
      unary("inner", [](Inputs in) { return in[0].graph().apply("Wanting", in); });
  const FunctionRef outer = unary("outer", [&](Inputs in) { return partitioned(inner, in)[0]; });
  const Symbol x = graph.apply("Lacking", {int32(graph, 1)});
  const Subgraph subgraph = subgraph_of(graph, {choose(x, outer, outer, x)});
  EXPECT_EQ(message_of([&] { load(subgraph); }),
            "the native engine lacks these ops: Lacking, Wanting");
  EXPECT_EQ(results({int32(graph, 1)}), Texts{"1"});
}

TEST_F(Functions, AFunctionThatOnlyADefaultNamesIsCheckedToo) {
  Function outer = calling("outer", {"PartitionedCall"});
  outer.signature.defaults["f"] = FunctionRef{"inner"};
  outer.nodes[0].attrs = {{"f", AttrPlaceholder{"f"}}, {"Tout", std::vector{kInt}}};
  outer.ret["y"].output = "output";
  EXPECT_EQ(to_string(call(*load(call_of("outer", {outer, calling("inner", {})})), 0,
                           {ints({}, {5})})[0]),
            "5");
  EXPECT_THAT(message_of([&] {
                load(call_of("outer", {outer, calling("inner", {"Lacking"})}));
              }),
              HasSubstr("lacks these ops: Lacking"));
}

TEST_F(Functions, RecursionIsRefused) {
  EXPECT_THAT(message_of([] {
                load(call_of("f", {calling("f", {"g"}), calling("g", {"f"})}));
              }),
              HasSubstr("recursion is not supported: f -> g -> f"));
}

TEST_F(Functions, DepthAndSizeAreBounded) {
  const auto tower = [](int levels, size_t calls) {
    std::vector<Function> functions = {calling("f0", {})};
    for (int level = 1; level <= levels; ++level)
      functions.push_back(
          calling(fmt::format("f{}", level), Texts(calls, functions.back().name())));
    const std::string top = functions.back().name();
    return call_of(top, std::move(functions));
  };
  EXPECT_EQ(to_string(call(*load(tower(400, 1)), 0, {ints({}, {5})})[0]), "5");
  EXPECT_THAT(message_of<LimitError>([&] { load(tower(600, 1)); }), HasSubstr("nested more than"));
  EXPECT_THAT(message_of<LimitError>([&] { load(tower(100, 2)); }), HasSubstr("calls are inlined"));
}

TEST_F(Functions, ACallMustFitItsFunction) {
  const auto message = [](const std::string& callee, std::vector<Endpoint> inputs,
                          std::vector<DType> declared, DType given = kInt) {
    const Node node{.name = "y",
                    .op = "PartitionedCall",
                    .inputs = std::move(inputs),
                    .attrs = {{"f", FunctionRef{callee}}, {"Tout", std::move(declared)}}};
    return message_of<Error>([&] {
      load({Graph({{"x", "Placeholder"}, node}, Library({calling("f", {})})),
            {{"x"}},
            {{given}},
            {{"y"}}});
    });
  };
  EXPECT_THAT(message("g", {{"x"}}, {kInt}), HasSubstr("has no function 'g'"));
  EXPECT_THAT(message("f", {}, {kInt}), HasSubstr("takes 1 arguments, but is given 0"));
  EXPECT_THAT(message("f", {{"x"}}, {kInt}, DType::kBool), HasSubstr("must be int32, got bool"));
  EXPECT_THAT(message("f", {{"x"}}, {kInt, kInt}), HasSubstr("declared with 2 outputs, but has 1"));
  EXPECT_THAT(message("f", {{"x"}}, {DType::kBool}), HasSubstr("declared as bool, but is int32"));
}

TEST_F(Functions, EachIterationAndEachCallSiteDrawsAnew) {
  const Subgraph subgraph = draws(0);
  std::set<float> seen;
  for (const uint64_t key : {1, 2}) {
    const Tensor drawn = call(*load(subgraph), key)[0];
    EXPECT_TRUE(identical(drawn, call(*load(subgraph, false), key)[0]));
    seen.insert(drawn.values<float>().begin(), drawn.values<float>().end());
  }
  EXPECT_EQ(seen.size(), 12);
}

TEST_F(Functions, ASeededOpGoesOnWithinACallAndRestartsOnTheNext) {
  const CallablePtr callable = load(draws(7));
  const std::vector<float> drawn = call(*callable, 1)[0].to_vector<float>();
  EXPECT_EQ(call(*callable, 2)[0].to_vector<float>(), drawn);
  EXPECT_EQ(std::set({drawn[0], drawn[2], drawn[4]}).size(), 3);
  EXPECT_EQ(drawn[0], call(*load(subgraph_of(graph, {uniform(graph, 7)})))[0].item<float>());
}

TEST_F(Functions, TheInitOpAndTheResultsDrawApart) {
  for (const int64_t seed : {0, 7}) {
    const Symbol drawn = uniform(graph, seed);
    const Symbol kept = read(variable(fmt::format("v{}", seed), drawn), {}, DType::kFloat32);
    EXPECT_EQ(results({equal(kept, drawn)}), Texts{"[false]"});
  }
}

}  // namespace
}  // namespace hansa::test
