#include "hansa/formats/graph_format.h"
#include "hansa/formats/grappler.h"
#include "hansa/local/graph_program.h"
#include "tests/support/messages.h"
#include "tests/support/samples.h"

namespace hansa {
namespace {

using test::kAsText;
using test::message_of;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

Tensor tensor(std::string_view text) { return deserialize_tensor(text, kAsText); }

std::string constant(std::string_view name, int64_t size) {
  return fmt::format(R"(node {{ name: "{}" op: "Const" attr {{ key: "value" value {{ tensor {{
      dtype: DT_FLOAT tensor_shape {{ dim {{ size: {} }} }} float_val: 1 }} }} }} }})",
                     name, size);
}

TEST(GraphFormat, InterpretsNodesAndFunctions) {
  const Graph graph = deserialize_graph(test::kGraphText, kAsText);
  const Node& node = graph.node("odd");
  EXPECT_EQ(node.inputs, (std::vector<Endpoint>{{"x"}, {"x", 2}}));
  EXPECT_EQ(node.control_inputs, std::vector<std::string>{"x"});
  EXPECT_EQ(node.device, "/device:GPU:1");
  EXPECT_EQ(node.attrs.at("shape"), Attr(Shape{kUnknown, 3}));
  EXPECT_EQ(node.attrs.at("list"), Attr(std::vector<int64_t>{1, -2}));
  EXPECT_EQ(node.attrs.at("f"), Attr(FunctionRef{"twice", {{"T", DType::kFloat32}}}));
  EXPECT_NE(node.attrs.at("quantized").get_if<RawAttr>(), nullptr);
  const Function& function = graph.library().at("twice");
  EXPECT_EQ(function.ret.at("y"), (Endpoint{"sum", 0, "z"}));
  EXPECT_EQ(function.signature.defaults.at("T"), Attr(DType::kFloat32));
  EXPECT_EQ(function.arg_attrs.at(0).at("_user_specified_name"), Attr("a"));
  EXPECT_EQ(graph.library().gradients().at("twice"), "twice");
}

TEST(GraphFormat, LosesNothingInBinaryOrText) {
  const Graph read =
      deserialize_graph(serialize_graph(deserialize_graph(test::kGraphText, kAsText)));
  EXPECT_EQ(test::words(serialize_graph(read, Encoding::kText)), test::words(test::kGraphText));
  const Function& function = read.library().at("twice");
  EXPECT_EQ(deserialize_function(serialize_function(function)), function);
  EXPECT_EQ(deserialize_library(serialize_library(read.library())).extra(), read.library().extra());
  for (const auto& [name, attr] : read.node("odd").attrs) {
    EXPECT_EQ(deserialize_attr(serialize_attr(attr)), attr) << name;
  }
}

TEST(GraphFormat, KeepsFieldsOfLaterVersionsInBinaryOnly) {
  const std::string field = "\xa2\x06\x03new";
  const std::string bytes =
      serialize_graph(Graph({{.name = "a", .op = "NoOp", .extra = field}})) + field;
  const Graph graph = deserialize_graph(bytes);
  EXPECT_EQ(graph.node("a").extra, field);
  EXPECT_EQ(serialize_graph(graph), bytes);
  EXPECT_THAT(message_of([&] { serialize_graph(graph, Encoding::kText); }), HasSubstr("binary"));
}

TEST(GraphFormat, GivesVersionsOnlyToGraphsBuiltHere) {
  EXPECT_THAT(serialize_graph(Graph({Node{"a", "NoOp"}}), Encoding::kText),
              HasSubstr("producer: 1575"));
  const Graph read = deserialize_graph(R"(node { name: "a" op: "NoOp" })", kAsText);
  EXPECT_THAT(serialize_graph(read, Encoding::kText), Not(HasSubstr("version")));
}

TEST(GraphFormat, DeclaresTheAttributesOfASignatureMadeHere) {
  const Function function{
      .signature = Signature::parse("f(x: N*T) -> ()", {{"sizes", std::vector<int64_t>{1}}})};
  EXPECT_THAT(test::words(serialize_function(function, Encoding::kText)),
              AllOf(HasSubstr(R"(name: "T" type: "type")"), HasSubstr(R"(name: "N" type: "int")"),
                    HasSubstr(R"~(name: "sizes" type: "list(int)")~")));
  EXPECT_EQ(deserialize_function(serialize_function(function)).signature, function.signature);
}

TEST(GraphFormat, ReadsAnOpsSignature) {
  EXPECT_EQ(deserialize_signature(R"(name: "Foo" input_arg { name: "x" type_attr: "T" }
                                     output_arg { name: "y" type: DT_BOOL number_attr: "N" }
                                     attr { name: "N" type: "int" default_value { i: 2 } })",
                                  kAsText),
            Signature::parse("Foo(x: T) -> (y: N*bool)", {{"N", 2}}));
}

TEST(GraphFormat, NamesTheFault) {
  for (const auto& [text, fault] : std::vector<std::pair<std::string, std::string>>{
           {R"(node { name: "a" op: "Neg" input: "b" })", "'b'"},
           {R"(node { name: "a" op: "Neg" input: "a" })", "cycle"},
           {R"(node { name: "a" op: "Neg" input: "b:" })", "node 'a' (Neg)"},
           {"node {\n nane: 1 }", "line 2"},
           {R"(signature { name: "f" })", "expected a GraphDef, got a FunctionDef"}}) {
    const std::string& bytes = text;
    EXPECT_THAT(message_of([&] { deserialize_graph(bytes, kAsText); }), HasSubstr(fault));
  }
  const std::string bytes = serialize_graph(deserialize_graph(test::kGraphText, kAsText));
  EXPECT_THAT(message_of([&] { deserialize_graph(bytes.substr(0, 60)); }),
              AllOf(HasSubstr("at .node[1]"), HasSubstr("cut off")));
  EXPECT_THAT(message_of([&] { deserialize_graph(test::kGraphText); }), HasSubstr(".pbtxt"));
  EXPECT_THAT(message_of([&] { deserialize_graph(bytes, kAsText); }), HasSubstr("binary data"));
}

TEST(TensorFormat, EveryDTypeSurvives) {
  for (const Tensor& each : test::tensors_of_every_dtype()) {
    EXPECT_TRUE(identical(deserialize_tensor(serialize_tensor(each)), each))
        << to_string(each.spec());
    EXPECT_TRUE(identical(tensor(serialize_tensor(each, Encoding::kText)), each));
  }
}

TEST(TensorFormat, ReadsEachEncoding) {
  const std::string three = "tensor_shape { dim { size: 3 } } ";
  EXPECT_EQ(to_string(tensor(three + "dtype: DT_INT8 int_val: [1, -2]")), "[1,-2,-2]");
  EXPECT_EQ(to_string(tensor(three + "dtype: DT_HALF")), "[0,0,0]");
  EXPECT_EQ(to_string(tensor(three + "dtype: DT_HALF half_val: 15872")), "[1.5,1.5,1.5]");
  EXPECT_EQ(to_string(tensor(three + R"(dtype: DT_STRING tensor_content: "\002\000\001abc")")),
            R"(["ab","","c"])");
  EXPECT_TRUE(identical(tensor(three + R"(dtype: DT_BOOL tensor_content: "\000\001\377")"),
                        Tensor::vector<bool>({false, true, true})));
  for (const char* bad :
       {R"(dtype: DT_INT32 tensor_content: "abcd")", "dtype: DT_INT8 int_val: 128",
        R"(dtype: DT_STRING tensor_content: "\011\000\001abc")",
        "dtype: DT_COMPLEX64 scomplex_val: 1"}) {
    EXPECT_THROW(tensor(three + bad), ValueError) << bad;
  }
  EXPECT_THROW(tensor("dtype: DT_VARIANT"), TypeError);
}

TEST(TensorFormat, AUniformTensorStaysSmall) {
  EXPECT_LT(serialize_tensor(Tensor::full(DType::kFloat32, {100, 100}, 3)).size(), 30U);
}

TEST(TensorFormat, RefusesHugeConstantsAloneAndTogether) {
  EXPECT_THROW(deserialize_graph(constant("a", int64_t{1} << 40), kAsText), LimitError);
  std::string many;
  for (int index = 0; index < 100; ++index) many += constant(fmt::format("c{}", index), 1 << 28);
  EXPECT_THAT(message_of<LimitError>([&] { deserialize_graph(many, kAsText); }), HasSubstr("'c4'"));
  const std::string strings =
      "dtype: DT_STRING tensor_shape { dim { size: 10000000 } } string_val: ";
  EXPECT_THROW(tensor(strings + '"' + std::string(1000, 'x') + '"'), LimitError);
}

TEST(GraphFormat, RefusesTextWhoseNamesCouldNotBeWrittenAgain) {
  const auto named = [](std::string_view name) {
    return deserialize_graph(fmt::format(R"(node {{ name: "{}" op: "NoOp" }})", name), kAsText);
  };
  EXPECT_EQ(deserialize_graph(serialize_graph(named("größe"))).nodes()[0].name, "größe");
  EXPECT_THAT(message_of<ValueError>([&] { named(R"(gr\366)"); }), HasSubstr("not UTF-8"));
}

TEST(GraphFormat, KeepsAnUnknownFieldThatAloneWouldPassForAValue) {
  const std::string unknown = "\x32\x03\x08\x86\x0a";
  const Graph known({{"a", "Source"}, {"b", "Neg", {{"a"}}}, {"c", "NoOp"}});
  // Without the version that a new graph is given, the unknown field is all that is extra.
  std::string bytes = serialize_graph(known);
  bytes = bytes.substr(0, bytes.rfind("NoOp") + 4) + unknown;
  const Graph graph = deserialize_graph(bytes);
  EXPECT_EQ(graph.extra(), unknown);
  EXPECT_THAT(serialize_graph(graph), HasSubstr(unknown));
}

Graph seeded(int64_t seed, int64_t seed2) {
  return Graph({{.name = "r", .op = "RandomUniform", .attrs = {{"seed", seed}, {"seed2", seed2}}}});
}

TEST(PackGraphDef, RoundTrips) {
  const Graph graph = deserialize_graph(test::kGraphText, kAsText);
  const std::string packed = pack_graph_def(graph);
  EXPECT_THAT(packed, HasSubstr("type.googleapis.com/tensorflow.GraphDef"));
  EXPECT_EQ(serialize_graph(unpack_graph_def(packed)), serialize_graph(graph));
  EXPECT_THAT(message_of([] { unpack_graph_def("\n\003a/b"); }), HasSubstr("\"a/b\""));
}

TEST(PackGraphDef, RefusesAGraphLevelSeed) {
  EXPECT_NO_THROW(pack_graph_def(seeded(0, 0)));
  EXPECT_NO_THROW(pack_graph_def(seeded(87654321, 7)));
  const Function function{.signature = {"f"}, .nodes = seeded(5, 7).nodes()};
  for (const Graph& graph : {seeded(5, 7), seeded(0, 7), Graph({}, Library({function}))}) {
    EXPECT_THAT(message_of([&] { pack_graph_def(graph); }), HasSubstr("graph-level random seed"));
  }
}

TEST(DisableGrappler, SetsTheSwitchOnEveryCallAndKeepsTheRest) {
  // allow_soft_placement, and graph_options { rewrite_options { disable_meta_optimizer } }
  const std::string soft = "\x38\x01";
  const std::string disabled = "\x52\x05\x52\x03\x98\x01\x01";
  const Function function{.signature = {"f"}, .nodes = {{"inner", "PartitionedCall"}}};
  const Graph graph(
      {{.name = "call", .op = "StatefulPartitionedCall", .attrs = {{"config_proto", soft}}},
       {"other", "NoOp"}},
      Library({function}));
  const Expr before = Expr::compiled(std::make_shared<GraphProgram>(
      GraphProgram::Parts{.type = Type::function({}, Type()), .graph = graph}));
  const Graph after = graph_program_of(disable_grappler_for_partitioned_calls(before))->graph();
  EXPECT_EQ(after.node("call").attrs.at("config_proto"), Attr(disabled + soft));
  EXPECT_EQ(after.library().at("f").nodes[0].attrs.at("config_proto"), Attr(disabled));
  EXPECT_EQ(after.node("other"), graph.node("other"));
  EXPECT_THROW(disable_grappler_for_partitioned_calls(Expr::lambda({}, before)), TypeError);
}

}  // namespace
}  // namespace hansa
