// Endpoints, attributes, signatures, graphs and libraries.
#include <gmock/gmock.h>

#include <cmath>

#include "hansa/base/limits.h"
#include "hansa/graph/builder.h"
#include "hansa/ops/builtin.h"
#include "hansa/ops/math.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"
#include "tests/support/stateful.h"

namespace hansa::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr DType kFloat = DType::kFloat32;
constexpr DType kInt = DType::kInt32;

std::string fault_in(const std::vector<Node>& nodes) {
  return message_of([&] { (void)Graph(nodes); });
}

TEST(Endpoint, ReadsEachForm) {
  EXPECT_EQ(Endpoint::parse("a/b"), (Endpoint{"a/b", 0}));
  EXPECT_EQ(Endpoint::parse("a:12"), (Endpoint{"a", 12}));
  EXPECT_EQ(Endpoint::parse("a:out"), (Endpoint{"a", 0, "out"}));
  EXPECT_EQ(to_string(Endpoint::parse("a:out:3")), "a:out:3");
  EXPECT_EQ(to_string(Endpoint::parse("a")), "a:0");
}

TEST(Endpoint, RefusesWhatNamesNoTensor) {
  for (const char* text : {"", ":0", "a:", "^a", "a::1", "a:b:c", "a:99999999999"})
    EXPECT_THROW(Endpoint::parse(text), ValueError) << text;
}

TEST(Attr, ComparesKindsAndBits) {
  EXPECT_EQ(Attr(1), Attr(int64_t{1}));
  EXPECT_NE(Attr(1), Attr(true));
  EXPECT_NE(Attr(0.0F), Attr(-0.0F));
  EXPECT_EQ(Attr(NAN), Attr(NAN));
  EXPECT_EQ(Attr(ints({2}, {1, 2})), Attr(ints({2}, {1, 2})));
  EXPECT_NE(Attr(ints({2}, {1, 2})), Attr(ints({1, 2}, {1, 2})));
  EXPECT_NE(Attr(FunctionRef{"f", {{"T", kInt}}}), Attr(FunctionRef{"f", {{"T", kFloat}}}));
}

TEST(Attr, SaysWhatIsMissingOrOfAnotherKind) {
  const Attrs attrs = {{"n", 3}, {"sizes", std::vector<int64_t>{1, 2}}};
  EXPECT_EQ(get_attr<int64_t>(attrs, "n"), 3);
  EXPECT_THAT(message_of([&] { get_attr<bool>(attrs, "m"); }), HasSubstr("'m' is missing"));
  EXPECT_THAT(message_of<TypeError>([&] { get_attr<bool>(attrs, "sizes"); }), HasSubstr("[1,2]"));
}

TEST(Signature, ReadsEveryKindOfArgument) {
  const Signature op = Signature::parse("Op(a: int32, b: &T, c: N*T) -> (d: *Types)");
  EXPECT_EQ(op.name, "Op");
  EXPECT_THAT(op.inputs, ElementsAre(Arg{.name = "a", .dtype = kInt},
                                     Arg{.name = "b", .type_attr = "T", .is_ref = true},
                                     Arg{.name = "c", .type_attr = "T", .number_attr = "N"}));
  EXPECT_THAT(op.outputs, ElementsAre(Arg{.name = "d", .type_list_attr = "Types"}));
  EXPECT_THAT(message_of([] { Signature::parse("Op(a int32) -> ()"); }),
              HasSubstr("expected ':' at column 6"));
}

TEST(Signature, TakesAttributesFromTheInputsAndThenTheDefaults) {
  const Signature op = Signature::parse("Op(a: int32, b: N*T) -> ()", {{"T", kInt}, {"k", 7}});
  Attrs attrs;
  complete_attrs(op, std::vector{kInt, kFloat, kFloat}, attrs);
  EXPECT_EQ(attrs, (Attrs{{"N", 2}, {"T", kFloat}, {"k", 7}}));
  EXPECT_THROW(complete_attrs(op, std::vector{kInt, kFloat}, attrs), ValueError);
  EXPECT_THAT(message_of<TypeError>([&] {
                complete_attrs(op, std::vector{kInt, kFloat, kInt}, attrs);
              }),
              HasSubstr("input 2 ('b') must be float32, got int32"));
}

TEST(Signature, BoundsTheLengthOfAList) {
  const Arg list{.name = "a", .dtype = kInt, .number_attr = "N"};
  EXPECT_THROW((void)list.count({{"N", -1}}), ValueError);
  EXPECT_THROW((void)list.count({{"N", limits::kListLength + 1}}), LimitError);
}

TEST(Graph, OrdersNodesAfterTheirDataAndControlInputs) {
  const Graph graph({{"c", "Op", {{"b"}}, {"a"}}, {"b", "Op"}, {"a", "Op"}, {"d", "Op"}});
  EXPECT_THAT(graph.order(), ElementsAre(1, 2, 0, 3));
  EXPECT_EQ(graph.find("e"), std::nullopt);
  EXPECT_THAT(graph.ancestors(std::vector<size_t>{0}), ElementsAre(true, true, true, false));
  EXPECT_THAT(graph.ancestors(std::vector<size_t>{0}, std::vector<size_t>{0}),
              ElementsAre(true, false, false, false));
  EXPECT_THAT(to_string(graph), HasSubstr("c = Op(b:0, ^a)\n"));
}

TEST(Graph, RefusesBadNames) {
  EXPECT_THAT(fault_in({{"a", "Op"}, {"a", "Op"}}), HasSubstr("two nodes are named 'a'"));
  EXPECT_THAT(fault_in({{"a", "Op", {{"b"}}}}), HasSubstr("node 'a' (Op): its input 'b' does not"));
  EXPECT_THAT(fault_in({{"a", "Op", {}, {"b"}}}), HasSubstr("'b' does not exist"));
  EXPECT_THAT(fault_in({{"a:0", "Op"}}), HasSubstr("cannot be a node's name"));
  EXPECT_THAT(fault_in({{"a", ""}}), HasSubstr("has no op"));
  EXPECT_THAT(fault_in({{"a", "Op"}, {"b", "Op", {{"a", 0, "out"}}}}), HasSubstr("node:index"));
}

TEST(Graph, RefusesACycleButNotALoop) {
  EXPECT_THAT(fault_in({{"a", "Op", {{"b"}}}, {"b", "Op", {}, {"a"}}}),
              HasSubstr("cycle: a -> b -> a"));
  const Graph loop({{"next", "NextIteration", {{"merge"}}}, {"merge", "Merge", {{"next"}}}});
  EXPECT_THAT(loop.order(), ElementsAre(1, 0));
}

TEST(Graph, HoldsALongChainThatIsListedBackwards) {
  constexpr int kLength = 100'000;
  std::vector<Node> nodes;
  for (int index = 0; index < kLength; ++index)
    nodes.push_back({std::to_string(index), "Op", {{std::to_string(index + 1)}}});
  nodes.back().inputs = {{"0"}};
  EXPECT_THAT(fault_in(nodes), AllOf(HasSubstr("cycle"), HasSubstr("...")));
  nodes.back().inputs.clear();
  const Graph graph(std::move(nodes));
  EXPECT_EQ(graph.order().front(), kLength - 1);
  EXPECT_TRUE(graph.ancestors(std::vector<size_t>{0}).back());
}

TEST(Library, ChecksEachFunction) {
  const auto fault_after = [](const std::function<void(Function&)>& change) {
    Function function = binary_function("f", "AddV2");
    change(function);
    return message_of([&] { (void)Library({binary_function("g", "Mul"), function}); });
  };
  EXPECT_THAT(fault_after([](Function& f) { f.signature.name = "g"; }), HasSubstr("two functions"));
  EXPECT_THAT(fault_after([](Function& f) { f.ret.clear(); }),
              HasSubstr("function 'f': the output 'z' has no value"));
  EXPECT_THAT(fault_after([](Function& f) { f.ret["z"] = {"gone"}; }), HasSubstr("'gone:0'"));
  EXPECT_THAT(fault_after([](Function& f) { f.control_ret["c"] = "gone"; }), HasSubstr("'gone'"));
  EXPECT_THAT(fault_after([](Function& f) { f.nodes[0].control_inputs = {f.nodes[0].name}; }),
              HasSubstr("cycle"));
  EXPECT_THROW((void)Library().at("f"), ValueError);
}

}  // namespace
}  // namespace hansa::test
