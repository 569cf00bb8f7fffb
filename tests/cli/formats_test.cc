// `hansa run`, `hansa inspect` and `hansa graph`.
#include <gmock/gmock.h>

#include "hansa/formats/computation_format.h"
#include "hansa/formats/graph_format.h"
#include "hansa/local/graph_program.h"
#include "tests/cli/program.h"
#include "tests/support/samples.h"

namespace hansa::cli {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

/// y = -x, and a node that nothing needs.
constexpr std::string_view kNegate = R"(
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
  node { name: "y" op: "Neg" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
  node { name: "unused" op: "NoOp" })";

constexpr std::string_view kFunction = R"(
  signature { name: "f" input_arg { name: "x" type: DT_FLOAT } output_arg { name: "y" type: DT_FLOAT } }
  node_def { name: "foo" op: "Foo" input: "x" } ret { key: "y" value: "foo:e:0" })";

class FilesTest : public ProgramTest {
 protected:
  FilesTest() {
    static const std::vector<test::SampleCall> calls = test::sample_calls();
    for (const auto& [name, computation, argument] : calls) {
      write(name + ".pb", serialize_computation(computation));
      write(name + ".json", argument);
    }
    write("negate.pbtxt", kNegate);
    write("function.pbtxt", kFunction);
    write("odd.pbtxt", test::kGraphText);
    const Type number = DType::kFloat32;
    write("negate.pb", serialize_computation(Expr::compiled(std::make_shared<GraphProgram>(
                           GraphProgram::Parts{Type::function(number, number),
                                               deserialize_graph(kNegate, test::kAsText),
                                               Binding{Binding::Kind::kTensor, {"x"}},
                                               {Binding::Kind::kTensor, {"y"}}}))));
  }

  void write(const std::string& name, std::string_view content) const {
    test::write_file(folder_ / name, content);
  }

  std::string output_of(const Arguments& arguments) const {
    const Outcome outcome = hansa(arguments);
    EXPECT_EQ(outcome.exit_code, 0) << outcome.errors;
    return outcome.out;
  }

  void expect_faults(int exit_code,
                     const std::vector<std::pair<Arguments, std::string>>& rows) const {
    for (const auto& [arguments, fault] : rows) {
      const Outcome outcome = hansa(arguments);
      EXPECT_EQ(outcome.exit_code, exit_code) << fault;
      EXPECT_THAT(outcome.errors, HasSubstr(fault));
      EXPECT_EQ(outcome.out, "") << fault;
    }
  }
};

TEST_F(FilesTest, RunPrintsTextOrJson) {
  EXPECT_EQ(output_of({"run", "constants.pb"}), "<a=1,b=2.5>\n");
  EXPECT_EQ(output_of({"run", "constants.pb", "--json"}), "{\"a\":1,\"b\":2.5}\n");
  EXPECT_EQ(
      output_of({"run", "captured_map.pb", "--arg", "captured_map.json", "--clients", "3",
                 "--engine", "native", "--device", "/CPU:0", "--threads", "2", "--seed", "1"}),
      "{2,4,10}\n");
}

TEST_F(FilesTest, AResultIsTheNextArgumentInEachEncoding) {
  for (const char* file : {"sum.pb", "sum.pbtxt", "sum.json", "SUM.PBTXT", "SUM.JSON"}) {
    EXPECT_EQ(output_of({"run", "local.pb", "--arg", "local.json", "--out", file}), "");
    EXPECT_EQ(output_of({"run", "negate.pb", "--arg", file, "--json"}), "-3.0\n");
  }
  EXPECT_THAT(read("SUM.PBTXT"), HasSubstr("float32_list"));
  EXPECT_EQ(read("SUM.JSON"), "3.0\n");
}

TEST_F(FilesTest, RunTakesTheNumberOfClientsAndTheVersion) {
  const Expr sent = Expr::call(Intrinsic::kValueAtClients, Expr::literal(Tensor::scalar(7)));
  const Expr sum =
      Expr::call(Intrinsic::kSecureSum, Expr::tuple({sent, Expr::literal(Tensor::scalar(3))}));
  write("secure.pb", serialize_computation(sum));
  EXPECT_EQ(output_of({"run", "secure.pb", "--clients", "2", "--tff-version", "0.19"}), "14\n");
  expect_faults(1, {{{"run", "secure.pb", "--clients", "2"}, "outside [0, 3]"},
                    {{"run", "secure.pb"}, "number of clients"}});
}

TEST_F(FilesTest, AFailedRunSaysWhyAndWritesNothing) {
  write("kept.pb", "as it was");
  write("empty.pb", "");
  write("cut.pb", read("fed_avg.pb").substr(0, 3000));
  write("wrong.json", R"({"k": 1, "x": [1, "2"]})");
  write("json.txt", "[1, 2]");
  output_of({"run", "constants.pb", "--out", "value.pb"});
  std::vector<std::pair<Arguments, std::string>> rows = {
      {{"absent.pb"}, "absent.pb: cannot read"},
      {{"."}, "Is a directory"},
      {{"empty.pb"}, "empty.pb: the file is empty"},
      {{"cut.pb"}, "cut off"},
      {{"value.pb"}, "value.pb: expected a Computation, got a Value"},
      {{"odd.pbtxt"}, "expected a Computation, got a GraphDef"},
      {{"local.pb"}, "<float32,float32>; give it with --arg"},
      {{"constants.pb", "--arg", "local.json"}, "takes no argument"},
      {{"local.pb", "--arg", "local.pb"}, "expected a Value, got a Computation"},
      {{"local.pb", "--arg", "json.txt"}, ".json"},
      {{"negate.pb", "--arg", "value.pb"}, "expected float32, got <a=int32,b=float32>"},
      {{"captured_map.pb", "--arg", "wrong.json"}, "wrong.json: at .x[1]: expected float32"},
      {{"aggregate.pb", "--arg", "aggregate.json", "--clients", "2"}, "3 clients"},
      {{"constants.pb", "--engine", "tensorflow", "--tensorflow", "."}, "libtensorflow"},
      {{"constants.pb", "--device", "/GPU:0"}, "CPU:0"}};
  for (auto& [arguments, fault] : rows) {
    arguments.insert(arguments.begin(), {"run", "--json", "--out", "kept.pb"});
  }
  expect_faults(1, rows);
  EXPECT_EQ(read("kept.pb"), "as it was");
  expect_faults(1, {{{"run", "constants.pb", "--json", "--out", "no/folder.pb"}, "cannot write"}});
}

TEST_F(FilesTest, AFullDiskLeavesTheEarlierOutput) {
  write("kept.pb", "as it was");
  for (const Arguments& arguments :
       {Arguments{"run", "constants.pb", "--out", "kept.pb"},
        Arguments{"graph", "prune", "negate.pb", "--out", "kept.pb"}}) {
    EXPECT_EQ(hansa(arguments, "ulimit -f 0").exit_code, 1) << arguments[0];
    EXPECT_EQ(read("kept.pb"), "as it was") << arguments[0];
  }
}

TEST_F(FilesTest, WrongUsageExitsWithTwo) {
  expect_faults(2,
                {{{"run"}, "file is required"},
                 {{"run", "local.pb", "--clients", "-1"}, "--clients"},
                 {{"run", "local.pb", "--engine", "jax"}, "--engine"},
                 {{"run", "local.pb", "--tff-version", "old"}, "such as 0.19"},
                 {{"graph"}, "required"},
                 {{"graph", "compose", "in=x", "negate.pb"}, "a file before"},
                 {{"graph", "from-function", "function.pbtxt", "--shape", "5"}, "such as [?,7]"}});
}

TEST_F(FilesTest, InspectShowsEachKindOfFile) {
  EXPECT_THAT(
      output_of({"inspect", "weighted_mean.pb"}),
      AllOf(HasSubstr("{float32}@CLIENTS> -> float32@SERVER)"), HasSubstr("federated_broadcast("),
            HasSubstr("stage 1"), HasSubstr("by federated_weighted_mean"),
            HasSubstr("receives 4 bytes in 1 tensor, and sends 8 bytes in 2 tensors"),
            HasSubstr("Mul 1"), HasSubstr("variables: 0")));
  EXPECT_THAT(output_of({"inspect", "odd.pbtxt"}),
              AllOf(HasSubstr("functions: twice"), HasSubstr("AddV2 1, NoSuchOp 1"),
                    HasSubstr("/device:GPU:1 1")));
  EXPECT_THAT(output_of({"inspect", "function.pbtxt"}), HasSubstr("Foo 1"));
  output_of({"run", "constants.pb", "--out", "value.pb"});
  EXPECT_EQ(output_of({"inspect", "value.pb"}),
            "type\n  <a=int32,b=float32>\nvalue\n  <a=1,b=2.5>\n");
  write("type.pb", serialize_type(at_clients(DType::kBool)));
  EXPECT_EQ(output_of({"inspect", "type.pb"}), "type\n  {bool}@CLIENTS\n");
  write("higher.pb", serialize_computation(Expr::lambda({}, Expr::lambda({}, Expr::tuple({})))));
  EXPECT_THAT(output_of({"inspect", "higher.pb"}), HasSubstr("cannot run by itself"));
  expect_faults(1, {{{"inspect", "value.pb", "--dot"}, "got a Value"},
                    {{"inspect", "quarters.toml"}, "got text"}});
}

TEST_F(FilesTest, DotKeepsNamesAsText) {
  EXPECT_THAT(output_of({"inspect", "--dot", "weighted_mean.pb"}),
              AllOf(testing::StartsWith("digraph {"),
                    HasSubstr("federated_weighted_mean\\nfloat32@SERVER")));
  write(
      "names.pbtxt",
      R"(node { name: "a\"]; \\N\n&lt;" op: "NoOp" } node { name: "b" op: "NoOp" input: "^a\"]; \\N\n&lt;" })");
  EXPECT_THAT(output_of({"inspect", "--dot", "names.pbtxt"}),
              AllOf(HasSubstr(R"([label="a\"]; \\N &amp;lt;\nNoOp")"),
                    HasSubstr(R"(n0 -> n1 [label="", style=dashed])")));
}

TEST_F(FilesTest, PrunesGraphsAndComputations) {
  EXPECT_THAT(output_of({"graph", "prune", "negate.pbtxt", "--keep", "y:0,x"}),
              AllOf(HasSubstr("Neg"), Not(HasSubstr("unused"))));
  output_of({"graph", "prune", "negate.pb", "--out", "pruned.pbtxt"});
  EXPECT_THAT(read("pruned.pbtxt"), AllOf(HasSubstr("Neg"), Not(HasSubstr("unused"))));
  EXPECT_EQ(output_of({"run", "pruned.pbtxt", "--arg", "captured_call.json"}), "-2\n");
  expect_faults(1, {{{"graph", "prune", "negate.pbtxt"}, "--keep"},
                    {{"graph", "prune", "negate.pbtxt", "--keep", "z"}, "'z'"},
                    {{"graph", "prune", "aggregate.pb"}, "TensorFlow computation"}});
}

TEST_F(FilesTest, ComposesGraphsAndComputations) {
  const Arguments parts = {"graph", "compose", "negate.pbtxt", "in=x", "out=y", "local.pb"};
  const std::string text = output_of(parts);
  EXPECT_THAT(text, AllOf(HasSubstr("# init: "), HasSubstr("# out \"y\": ")));
  const Graph graph = deserialize_graph(text, test::kAsText);
  const auto negate = std::ranges::find(graph.nodes(), "Neg", &Node::op);
  ASSERT_NE(negate, graph.nodes().end());
  const size_t root = graph.index_of(negate->name);
  const auto add = std::ranges::find(graph.nodes(), "AddV2", &Node::op);
  EXPECT_TRUE(graph.ancestors({&root, 1}).at(add - graph.nodes().begin()));
  expect_faults(1, {{{"graph", "compose", "local.pb", "negate.pb"}, "mismatch"}});
}

TEST_F(FilesTest, ChecksOpsInsideFunctionsToo) {
  EXPECT_EQ(output_of({"graph", "check", "odd.pbtxt", "--disallow", "Neg"}), "ok: 1 graph\n");
  output_of({"graph", "check", "function.pbtxt", "--allow", "Foo"});
  write("dangling.pbtxt", R"(node { name: "a" op: "Neg" input: "gone" })");
  expect_faults(1,
                {{{"graph", "check", "odd.pbtxt", "--allow", "Source,NoSuchOp"}, "allowed: AddV2"},
                 {{"graph", "check", "--disallow", "Tanh", "--disallow", "MatMul", "fed_avg.pb"},
                  "MatMul, Tanh"},
                 {{"graph", "check", "dangling.pbtxt"}, "'gone'"}});
}

TEST_F(FilesTest, TurnsAFunctionIntoAGraph) {
  EXPECT_THAT(output_of({"graph", "from-function", "function.pbtxt", "--shape", "[?,7]", "--out",
                         "graph.pb", "--op", "Foo(x: float32) -> (d: int32, e: float32)"}),
              HasSubstr(R"(# name "foo:e:0": "foo:1")"));
  EXPECT_EQ(deserialize_graph(read("graph.pb")).nodes()[0].attrs.at("shape"),
            Attr(Shape{kUnknown, 7}));
  EXPECT_THAT(
      output_of({"graph", "from-function", "odd.pbtxt", "--function", "twice", "--shape", "[]"}),
      HasSubstr("Placeholder"));
  expect_faults(1, {{{"graph", "from-function", "function.pbtxt"}, "'Foo'"},
                    {{"graph", "from-function", "odd.pbtxt"}, "--function"},
                    {{"graph", "from-function", "odd.pbtxt", "--function", "twice", "--shape",
                      "none", "--shape", "[1]"},
                     "shapes"}});
}

}  // namespace
}  // namespace hansa::cli
