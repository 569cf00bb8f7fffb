// Importing, pruning and counting, on graphs whose ops Hansa does not know.
#include <gmock/gmock.h>

#include "hansa/autodiff/gradients.h"
#include "hansa/graph/census.h"
#include "hansa/graph/prune.h"
#include "hansa/ops/builtin.h"
#include "hansa/ops/math.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"
#include "tests/support/stateful.h"

namespace hansa::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

constexpr DType kFloat = DType::kFloat32;
constexpr DType kInt = DType::kInt32;

Node with_attrs(const std::string& name, const std::string& op, const Attrs& attrs) {
  return {.name = name, .op = op, .attrs = attrs};
}

Attr colocated_with(const std::string& name) { return AttrList{.strings = {"loc:@" + name}}; }

Node input(const std::string& name, DType dtype) {
  return with_attrs(name, "Placeholder", {{"dtype", dtype}});
}

Graph imported(const std::vector<Graph>& graphs) {
  const GraphBuilder builder(builtin_ops());
  for (const Graph& graph : graphs) builder.import_graph(graph, {"p"});
  return builder.build();
}

std::vector<std::string> node_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const Node& node : graph.nodes()) names.push_back(node.name);
  return names;
}

std::vector<std::string> function_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const Function& function : graph.library().functions()) names.push_back(function.name());
  return names;
}

TEST(Import, LosesNothingOfAnUnknownOp) {
  const Attrs attrs = {{"raw", RawAttr{"\1\2"}}, {"table", ints({2}, {1, 2})}};
  const Node node{"b", "Mystery", {{"a", 3}}, {"a"}, "/GPU:1", attrs, "node bytes"};
  Function function = binary_function("unused", "Riddle");
  function.extra = "function bytes";
  const Graph graph({node, {"a", "Enigma"}},
                    Library({function}, {{"unused", "g"}}, "library bytes"), "versions");
  const Graph twice = imported({graph, graph});
  EXPECT_EQ(twice.node("p_1/b"),
            (Node{"p_1/b", "Mystery", {{"p_1/a", 3}}, {"p_1/a"}, "/GPU:1", attrs, "node bytes"}));
  EXPECT_THAT(twice.library().functions(), ElementsAre(function));
  EXPECT_THAT(twice.library().gradients(), ElementsAre(Pair("unused", "g")));
  EXPECT_EQ(twice.library().extra(), "library bytes");
  EXPECT_EQ(twice.extra(), "versions");
}

TEST(Import, RenamesColocationsAndLoops) {
  const Graph graph = imported({Graph({
      with_attrs("enter", "Enter", {{"frame_name", "loop"}, {"_class", colocated_with("merge")}}),
      {"merge", "Merge", {{"enter"}, {"next"}}},
      {"next", "NextIteration", {{"merge", 1}}},
  })});
  EXPECT_EQ(graph.node("p/enter").attrs,
            (Attrs{{"frame_name", "p/loop"}, {"_class", colocated_with("p/merge")}}));
  EXPECT_EQ(graph.node("p/merge").inputs[1].node, "p/next");
}

TEST(Import, PutsSharedStateUnderThePrefix) {
  const std::string anonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
  Function function = binary_function("f", "AddV2");
  function.nodes.push_back(with_attrs("inner", "Queue", {{"shared_name", "q"}}));
  const Graph part({with_attrs("named", "Queue", {{"shared_name", "q"}}),
                    with_attrs("private", "Queue", {{"shared_name", ""}}),
                    with_attrs("fresh", "VarHandleOp", {{"shared_name", anonymous}}),
                    with_attrs("variable", "VarHandleOp", {{"shared_name", ""}})},
                   Library({function}));
  const Graph graph = imported({part, part});
  EXPECT_EQ(graph.node("p_1/named").attrs.at("shared_name"), "p_1/q");
  EXPECT_EQ(graph.node("p_1/private").attrs.at("shared_name"), "");
  EXPECT_EQ(graph.node("p_1/fresh").attrs.at("shared_name"), anonymous);
  EXPECT_EQ(graph.node("p_1/variable").attrs.at("shared_name"), "p_1/variable");
  EXPECT_EQ(graph.library().at("f").nodes[1].attrs.at("shared_name"), "p/q");
  EXPECT_EQ(graph.library().at("f_1").nodes[1].attrs.at("shared_name"), "p_1/q");
}

Attrs references_to(const std::string& name) {
  return {{"body", FunctionRef{name}},
          {"branches", AttrList{.functions = {{"other"}, {name}}}},
          {"nested", FunctionRef{"other", {{"inner", FunctionRef{name}}}}},
          {"backward_function_name", name},
          {"label", "f"}};
}

TEST(Import, RenamesAClashingFunctionWhereverItIsNamed) {
  const auto part = [](const std::string& op) {
    Function caller = binary_function("caller", "f");
    caller.attrs = caller.arg_attrs[0] = references_to("f");
    return Graph({with_attrs("user", "Mystery", references_to("f")), {"direct", "f"}},
                 Library({caller, binary_function("f", op), binary_function("f_1", "Sub"),
                          binary_function("forward", "Sub")},
                         {{"forward", "f"}}));
  };
  const Graph graph = imported({part("AddV2"), part("Mul")});
  EXPECT_THAT(function_names(graph),
              ElementsAre("caller", "f", "f_1", "forward", "caller_1", "f_2", "forward_1"));
  EXPECT_EQ(graph.node("p/user").attrs, references_to("f"));
  EXPECT_EQ(graph.node("p_1/user").attrs, references_to("f_2"));
  EXPECT_EQ(graph.node("p_1/direct").op, "f_2");
  const Function& caller = graph.library().at("caller_1");
  EXPECT_EQ(caller.nodes[0].op, "f_2");
  EXPECT_EQ(caller.attrs, references_to("f_2"));
  EXPECT_EQ(caller.arg_attrs.at(0), references_to("f_2"));
  EXPECT_THAT(graph.library().gradients(),
              ElementsAre(Pair("forward", "f"), Pair("forward_1", "f_2")));
}

TEST(Import, NeverSharesAStatefulFunction) {
  Function function = binary_function("f", "Mystery");
  function.is_stateful = true;
  const Graph part({}, Library({function}));
  EXPECT_THAT(function_names(imported({part, part})), ElementsAre("f", "f_1"));
}

TEST(Import, AvoidsThePrefixesInUse) {
  const GraphBuilder graph(builtin_ops());
  graph.placeholder({kInt}, "p/x");
  const Graph part({input("x", kInt)});
  EXPECT_EQ(graph.import_graph(part, {"p"}), "p_1/");
  EXPECT_EQ(graph.import_graph(part, {""}), "");
  EXPECT_THAT(message_of([&] { graph.import_graph(part, {""}); }), HasSubstr("under a prefix"));
  EXPECT_THROW(graph.import_graph(part, {"a/b"}), ValueError);
  EXPECT_THAT(node_names(graph.build()), ElementsAre("p/x", "p_1/x", "x"));
}

TEST(Import, ReplacesPlaceholdersAndOtherTensors) {
  const Graph part(
      {input("x", kInt), {"mystery", "Mystery"}, {"y", "Sub", {{"x"}, {"mystery", 1}}, {"x"}}});
  const auto build = [&](Inputs x) {
    const GraphBuilder& graph = x[0].graph();
    return graph.tensor(graph.import_graph(part, {"p", {{{"x"}, x[0]}, {{"mystery", 1}, x[1]}}}) +
                        "y");
  };
  EXPECT_EQ(run(build, {Tensor::scalar(7), Tensor::scalar(2)}).item<int32_t>(), 5);
}

TEST(Import, AddsNoNodeIfItFails) {
  const GraphBuilder graph(builtin_ops());
  const Symbol x = graph.placeholder({kFloat});
  const Graph part({input("x", kInt), {"y", "Neg", {{"x"}}}});
  for (const char* name : {"x", "y"}) {
    EXPECT_THAT(message_of([&] {
                  graph.import_graph(part, {"p", {{{name}, x}}});
                }),
                HasSubstr("is int32, but it is given 'Placeholder:0', which is float32"));
  }
  EXPECT_THROW(graph.import_graph(part, {"p", {{{"z"}, x}}}), ValueError);
  EXPECT_THROW(graph.import_graph(Graph({input("x", kInt), {"y", "Op", {{"x", 1}}}}), {}),
               ValueError);
  EXPECT_EQ(graph.size(), 1);
}

TEST(Import, InfersWhatItCanAndKeepsTheRest) {
  const GraphBuilder graph(builtin_ops());
  graph.import_graph(Graph({{"mystery", "Mystery"},
                            {"same", "Identity", {{"mystery", 2}}, {}, "", {{"T", kInt}}},
                            input("text", DType::kString),
                            {"refused", "Sqrt", {{"text"}}}}),
                     {""});
  EXPECT_EQ(graph.tensor("mystery:5").dtype(), DType::kInvalid);
  EXPECT_EQ(graph.tensor("same").dtype(), kInt);
  EXPECT_EQ(graph.tensor("refused").dtype(), DType::kString);
  graph.tensor("mystery:5").refine({kFloat, {3}});
  EXPECT_EQ((-graph.tensor("mystery:5")).shape(), Shape({3}));
}

TEST(Import, LetsGradientsFlowThrough) {
  const Graph part({input("x", kFloat), {"y", "MatMul", {{"x"}, {"x"}}}});
  const auto build = [&](Inputs x) {
    const GraphBuilder& graph = x[0].graph();
    return gradients(graph.tensor(graph.import_graph(part, {"p", {{{"x"}, x[0]}}}) + "y"), x)[0];
  };
  EXPECT_TRUE(close(run(build, {floats({1, 1}, {3})}), floats({1, 1}, {6})));
}

TEST(Prune, KeepsAncestorsAndColocatedNodesUnchanged) {
  const Node out{
      "out", "Op", {{"data", 1}}, {"effect"}, "/CPU:0", {{"_class", colocated_with("v")}}, "bytes"};
  const Graph graph({out, {"dead", "Op", {{"out"}}}, {"effect", "Op"}, {"v", "Op"}, {"data", "Op"}},
                    {}, "extra");
  const Graph pruned = prune_graph(graph, {"out:0"});
  EXPECT_THAT(node_names(pruned), ElementsAre("out", "effect", "v", "data"));
  EXPECT_EQ(pruned.node("out"), out);
  EXPECT_EQ(pruned.extra(), "extra");
  EXPECT_THAT(message_of([&] { prune_graph(graph, {"gone"}); }), HasSubstr("no node 'gone'"));
}

TEST(Prune, KeepsTheFunctionsThatAreReached) {
  const Library library({binary_function("dead", "inner"), binary_function("outer", "inner"),
                         binary_function("inner", "outer"), binary_function("slope", "Mul"),
                         binary_function("dead_slope", "Mul")},
                        {{"inner", "slope"}, {"dead", "dead_slope"}});
  const Graph graph({with_attrs("out", "Case", {{"branches", AttrList{.functions = {{"outer"}}}}}),
                     {"a", "dead"}},
                    library);
  const Graph pruned = prune_graph(graph, {"out"});
  EXPECT_THAT(function_names(pruned), ElementsAre("outer", "inner", "slope"));
  EXPECT_THAT(pruned.library().gradients(), ElementsAre(Pair("inner", "slope")));
}

TEST(Prune, TakesALongChainThatWasImported) {
  constexpr int kLength = 100'000;
  std::vector<Node> nodes = {input("0", kInt)};
  for (int index = 1; index <= kLength; ++index)
    nodes.push_back({std::to_string(index), "Neg", {{std::to_string(index - 1)}}});
  const Graph graph = imported({Graph(std::move(nodes))});
  EXPECT_EQ(prune_graph(graph, {"p/99999"}).nodes().size(), kLength);
}

TEST(Census, LooksInsideFunctions) {
  Function function = binary_function("f", "AddV2");
  function.nodes.push_back({"v", "VarHandleOp", {}, {}, "/CPU:0"});
  const Graph graph({{"a", "VariableV2"}, {"b", "VariableShape"}, {"variable", "AddV2"}},
                    Library({function}));
  EXPECT_EQ(count_ops(graph),
            (Counts{{"AddV2", 2}, {"VarHandleOp", 1}, {"VariableShape", 1}, {"VariableV2", 1}}));
  EXPECT_EQ(count_variables(graph), 2);
  EXPECT_EQ(count_devices(graph), (Counts{{"", 4}, {"/CPU:0", 1}}));
}

}  // namespace
}  // namespace hansa::test
