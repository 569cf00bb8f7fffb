#include "hansa/formats/computation_format.h"
#include "hansa/formats/graph_format.h"
#include "hansa/formats/json.h"
#include "hansa/formats/value_format.h"
#include "hansa/runtime/runtime.h"
#include "hansa/types/type_parser.h"
#include "tests/support/messages.h"
#include "tests/support/samples.h"

namespace hansa {
namespace {

using test::kAsText;
using test::message_of;
using testing::AllOf;
using testing::HasSubstr;

Expr reread(const Expr& expr) { return deserialize_computation(serialize_computation(expr)); }

/// A text proto in which a type between backquotes stands for its `type` field.
Expr read(std::string text, const ReadOptions& options = kAsText) {
  for (size_t at = 0; (at = text.find('`')) != std::string::npos;) {
    const size_t end = text.find('`', at + 1);
    const Type type = parse_type(text.substr(at + 1, end - at - 1));
    text.replace(at, end - at + 1, "type {" + serialize_type(type, Encoding::kText) + "}");
  }
  return deserialize_computation(text, options);
}

std::string result_of(const Expr& expr, const std::string& argument) {
  std::optional<Value> value;
  if (!argument.empty()) value = value_from_json(argument, *expr.type().parameter());
  return value_to_json(Runtime().run(Computation(expr), value, {.clients = 3}),
                       expr.type().result());
}

TEST(TypeFormat, EveryKindSurvives) {
  for (const char* text : {"int32", "str[?,0]", "'float32'(shape=None)", "<>", "<a=bool,uint8*>",
                           "T", "placement", "( -> <>)", "({T}@CLIENTS -> <T@CLIENTS,T@SERVER>)"}) {
    const Type type = parse_type(text);
    EXPECT_EQ(deserialize_type(serialize_type(type)), type) << text;
  }
  EXPECT_EQ(serialize_type(parse_type("int32[2]")), "\x22\x05\x08\x03\x12\x01\x02");
  EXPECT_THAT(message_of<TypeError>([] {
                deserialize_type(
                    R"(struct { element { name: "q" value { tensor { dtype: DT_QINT8 } } } })",
                    kAsText);
              }),
              HasSubstr("at .q"));
}

TEST(ComputationFormat, KeepsTypeAndMeaning) {
  for (const auto& [name, expr, argument] : test::sample_calls()) {
    SCOPED_TRACE(name);
    const Expr back = reread(expr);
    EXPECT_EQ(back.type(), expr.type());
    EXPECT_EQ(result_of(back, argument), result_of(expr, argument));
    EXPECT_EQ(serialize_computation(back), serialize_computation(expr));
    const std::string text = serialize_computation(expr, Encoding::kText);
    EXPECT_EQ(serialize_computation(deserialize_computation(text, kAsText)),
              serialize_computation(expr));
  }
}

TEST(ComputationFormat, KeepsDataPlacementsAndLiterals) {
  const Expr data = Expr::data("file:x", DType::kInt32, "\n\003a/b\022\001z");
  const Expr back = reread(Expr::tuple({data, Expr::placement_literal(Placement::kClients)}));
  EXPECT_EQ(to_string(back), "<file:x,CLIENTS>");
  EXPECT_EQ(back.elements()[0].content(), data.content());
  for (const Tensor& tensor : test::tensors_of_every_dtype()) {
    EXPECT_TRUE(identical(reread(Expr::literal(tensor)).value(), tensor))
        << to_string(tensor.spec());
  }
}

TEST(ComputationFormat, ArrayLiteralsPrintAsInNumPy) {
  const auto text = [](const char* json, const char* type) {
    return to_string(Expr::literal(value_from_json(json, parse_type(type)).tensor()));
  };
  EXPECT_EQ(text(R"([1.5,-22,0.125,"NaN"])", "float32[4]"), "[  1.5   -22.      0.125     nan]");
  EXPECT_EQ(text("[1e-5,2.5]", "float64[2]"), "[1.0e-05 2.5e+00]");
  EXPECT_EQ(text("[0.1,2]", "float16[2]"), "[0.1 2. ]");
  EXPECT_EQ(text("[[true],[false]]", "bool[2,1]"), "[[ True]\n [False]]");
  EXPECT_EQ(text(R"(["a","bc"])", "str[2]"), "[b'a' b'bc']");
  EXPECT_EQ(text("[[[0,0]],[[0,0]]]", "int32[2,1,2]"), "[[[0 0]]\n\n [[0 0]]]");
  const auto filled = [](int64_t size) {
    return to_string(Expr::literal(Tensor::full(DType::kInt32, {size}, 100)));
  };
  EXPECT_EQ(filled(2000), "[100 100 100 ... 100 100 100]");
  EXPECT_THAT(filled(20), testing::EndsWith("100\n 100 100]"));
}

TEST(ComputationFormat, ResolvesNamesLexically) {
  const Expr expr = read(R"(`(int32 -> <int32,bool>)` lambda { parameter_name: "x" result { block {
      local { name: "get" value { `( -> int32)` lambda { result { reference { name: "x" } } } } }
      local { name: "x" value { literal { value { dtype: DT_BOOL bool_list { value: true } } } } }
      result { struct { element { value { call { function { reference { name: "get" } } } } }
                        element { value { reference { name: "x" } } } } } } } })");
  EXPECT_EQ(result_of(expr, "5"), "[5,true]");
  EXPECT_EQ(to_string(reread(expr)), "(x -> (let get=( -> x),x=True in <get(),x>))");
}

TEST(ComputationFormat, RenamesOnlyWhatWouldBeCapturedOrIsEmpty) {
  const Variable outer("x", DType::kInt32);
  const Variable inner("x", DType::kInt32);
  const Variable taken("x_1", DType::kInt32);
  const Variable nameless("", DType::kInt32);
  const Expr body = Expr::tuple({Expr::reference(outer), Expr::reference(inner),
                                 Expr::reference(taken), Expr::reference(nameless)});
  const Expr expr =
      Expr::lambda(outer, Expr::lambda(taken, Expr::lambda(inner, Expr::lambda(nameless, body))));
  EXPECT_EQ(to_string(reread(expr)), "(x_2 -> (x_1 -> (x -> (_3 -> <x_2,x,x_1,_3>))))");
  EXPECT_THROW(serialize_computation(body), ValueError);
}

TEST(ComputationFormat, AReferenceMayDeclareAWiderType) {
  const std::string head =
      R"(`(<int32> -> <<a=int32>,<int32>>)` lambda { parameter_name: "p" result { block {
      local { name: "x" value { reference { name: "p" } } } result { struct {
      element { value { `<a=int32>` reference { name: "x" } } } element { value { `<int32>` reference { name: )";
  for (const char* second : {R"("x")", R"("p")"}) {
    const Expr expr = read(head + second + "} } } } } } } }");
    EXPECT_EQ(result_of(expr, "[4]"), R"([{"a":4},[4]])");
    EXPECT_EQ(result_of(reread(expr), "[4]"), R"([{"a":4},[4]])");
  }
}

TEST(ComputationFormat, SecureSumTakesABitWidthOnlyIfToldSo) {
  const std::string text =
      R"(`(<{int32}@CLIENTS,int32> -> int32@SERVER)` intrinsic { uri: "federated_secure_sum" })";
  EXPECT_EQ(read(text).which_intrinsic(), Intrinsic::kSecureSum);
  EXPECT_EQ(read(text, {Encoding::kText, true}).which_intrinsic(), Intrinsic::kSecureSumBitwidth);
  for (const char* old : {"0.19", "0.19.0", "0.3.0"}) EXPECT_TRUE(secure_sum_is_bitwidth_in(old));
  for (const char* late : {"0.20", "0.87.0", "1.0"}) EXPECT_FALSE(secure_sum_is_bitwidth_in(late));
  for (const char* bad : {"", "19", "0.19.", "0.x", "0.1.2.3"}) {
    EXPECT_THROW(secure_sum_is_bitwidth_in(bad), ValueError) << bad;
  }
}

TEST(ComputationFormat, EqualGraphsShareOneProgram) {
  const Expr add = test::sample_calls().front().computation;
  const Expr both = reread(Expr::tuple({reread(add), reread(add)}));
  EXPECT_EQ(both.elements()[0].program(), both.elements()[1].program());
}

TEST(ComputationFormat, CarriesAnXlaModuleThatItCannotRead) {
  const Expr expr = reread(read(R"(`( -> int32)` xla { hlo_module { type_url: "a/b" value: "hlo" }
                                                      result { tensor { index: 0 } } })"));
  EXPECT_THAT(serialize_computation(expr), HasSubstr("hlo"));
  EXPECT_THAT(message_of([&] { result_of(expr, ""); }), HasSubstr("xla.HloModuleProto"));
}

TEST(ComputationFormat, TurnsAFunctionLeafIntoAGraph) {
  const Expr expr = read(R"(`(<int32,int32> -> int32)` tensorflow_function {
    function_def { [type.googleapis.com/tensorflow.FunctionDef] {
      signature { name: "f" input_arg { name: "a" type: DT_INT32 } input_arg { name: "b" type: DT_INT32 }
                  output_arg { name: "same" type: DT_INT32 } output_arg { name: "c" type: DT_INT32 } }
      node_def { name: "n" op: "Sub" input: "a" input: "b" }
      ret { key: "same" value: "a" } ret { key: "c" value: "n:z:0" } } }
    parameter { structure { element { tensor { arg_name: "b" } } element { tensor { arg_name: "a" } } } }
    result { tensor { arg_name: "c" } } })");
  EXPECT_EQ(result_of(reread(expr), "[1,10]"), "9");
}

TEST(ComputationFormat, GivesThePathAndBothTypes) {
  const std::string lambda =
      R"(lambda { parameter_name: "x" result { block { local { name: "y" value { )";
  const std::string end = R"( } } result { reference { name: "x" } } } } })";
  EXPECT_THAT(
      message_of<TypeError>(
          [&] { read("`(int32 -> int32)`" + lambda + R"(`bool` reference { name: "x" })" + end); }),
      AllOf(HasSubstr("at .lambda.result.block.local[0]"), HasSubstr("expected bool, got int32")));
  EXPECT_THAT(message_of<TypeError>([&] { read("`(int32 -> str)`" + lambda + "struct {}" + end); }),
              AllOf(HasSubstr("declared type"), HasSubstr("expected str, got int32")));
  EXPECT_THAT(
      message_of([&] { read("`(int32 -> int32)`" + lambda + R"(reference { name: "y" })" + end); }),
      HasSubstr("local[0]: the name 'y' is not bound"));
  EXPECT_THAT(message_of([&] { read(R"(`( -> <>)` intrinsic { uri: "federated_sun" })"); }),
              HasSubstr("did you mean"));
  EXPECT_THROW(read("selection { source { struct {} } index: -1 }"), TypeError);
}

TEST(ComputationFormat, NamesAWrongKindOfFile) {
  const Type type = parse_type("<a=int32>");
  const std::string value = serialize_value(value_from_json("[1]", type), type);
  const std::string graph = serialize_graph(deserialize_graph(test::kGraphText, kAsText));
  const std::string computation = serialize_computation(test::sample_calls().front().computation);
  EXPECT_EQ(message_of([&] { deserialize_computation(value); }),
            "expected a Computation, got a Value");
  EXPECT_EQ(message_of([&] { deserialize_computation(graph); }),
            "expected a Computation, got a GraphDef");
  EXPECT_EQ(message_of([&] { deserialize_value(computation, type); }),
            "expected a Value, got a Computation");
  EXPECT_EQ(message_of([&] { deserialize_graph(value); }), "expected a GraphDef, got a Value");
  EXPECT_EQ(identify_message(computation.substr(0, 99)), MessageKind::kComputation);
  EXPECT_EQ(identify_message(test::kGraphText, Encoding::kText), MessageKind::kGraph);
  EXPECT_EQ(identify_message(serialize_type(type)), MessageKind::kType);
}

TEST(ComputationFormat, RefusesEveryCut) {
  const std::string bytes = serialize_computation(test::sample_calls().front().computation);
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(deserialize_computation(bytes.substr(0, size)), ValueError) << size;
  }
}

TEST(ComputationFormat, ReadsTheDeepestNestingAndRefusesMore) {
  const auto nested = [](int depth) {
    std::string text;
    for (int level = 1; level < depth; ++level) text += "block { result {";
    return text + "struct {}" + std::string(2 * static_cast<size_t>(depth - 1), '}');
  };
  EXPECT_EQ(reread(read(nested(limits::kNesting))).depth(), limits::kNesting);
  EXPECT_THROW(read(nested(limits::kNesting + 1)), LimitError);
  EXPECT_THROW(read(nested(100'000)), ValueError);
  std::string endless;
  for (int level = 0; level < 100'000; ++level) endless += "\x2a\xff\xff\x7f\x12\xff\xff\x7f";
  EXPECT_THROW(deserialize_computation(endless), LimitError);
}

TEST(ComputationFormat, TakesALongBlockOfOneName) {
  const Variable first("x", DType::kInt32);
  std::vector<Local> locals;
  for (int index = 0; index < 100'000; ++index) {
    locals.push_back({Variable("x", DType::kInt32),
                      Expr::reference(locals.empty() ? first : locals.back().variable)});
  }
  const Expr back =
      reread(Expr::lambda(first, Expr::block(locals, Expr::reference(locals.back().variable))));
  EXPECT_EQ(back.result().locals().size(), locals.size());
  EXPECT_EQ(result_of(back, "7"), "7");
}

}  // namespace
}  // namespace hansa
