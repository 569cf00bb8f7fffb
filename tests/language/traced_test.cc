#include <array>
#include <map>
#include <unordered_map>

#include "hansa/language/containers.h"
#include "hansa/language/curry.h"
#include "hansa/language/federated.h"
#include "hansa/ops/math.h"
#include "hansa/runtime/plain_evaluator.h"
#include "hansa/tff/transformations.h"
#include "tests/support/exprs.h"
#include "tests/support/messages.h"

namespace hansa {
namespace {

using test::message_of;
using test::var;
using ::testing::HasSubstr;
constexpr std::nullopt_t kOpen = std::nullopt;
constexpr DType kInt = DType::kInt32;

Traced renamed(const Traced& value) {
  return replace_compiled_computations_names_with_unique_names(value.expr()).expr;
}

std::string value_of(const Traced& value) {
  return to_string(evaluate_plainly(Computation(Expr::lambda(std::nullopt, value.expr()))));
}

Computation subtract() {
  return local_computation(Type::tuple({kInt, kInt}),
                           [](const Symbol& a, const Symbol& b) { return a - b; });
}

TEST(ToValue, AConstantIsACallOfACompiledComputation) {
  const Traced ten = to_value(10);
  EXPECT_EQ(to_string(renamed(ten)), "comp#1()");
  EXPECT_EQ(to_string(ten.expr().function().type()), "( -> int32)");
  EXPECT_EQ(value_of(ten), "10");
  EXPECT_EQ(to_string(to_value(std::tuple(1.5F, true, "a", std::string_view("b"), int64_t{1},
                                          Tensor::zeros(kInt, {2, 3})))
                          .type()),
            "<float32,bool,str,str,int64,int32[2,3]>");
}

TEST(ToValue, TakesNestedContainersOfConstantsAndTracedValues) {
  const std::map<std::string, std::vector<int32_t>> lists = {{"b", {1, 2}}, {"a", {}}};
  EXPECT_EQ(value_of(to_value(std::pair(lists, std::array{3, 4}))), "<<a=<>,b=<1,2>>,<3,4>>");
  const Traced x = var("x");
  const std::vector<std::pair<std::string, Traced>> ordered = {{"z", x}, {"a", x}};
  EXPECT_EQ(to_string(renamed(to_value(std::tuple(ordered, x.expr(), subtract(), 7, kServer)))),
            "<<z=x,a=x>,x,comp#1,comp#2(),SERVER>");
  EXPECT_EQ(value_of(to_value(std::unordered_map<std::string, int>{{"b", 2}, {"c", 3}, {"a", 1}})),
            "<a=1,b=2,c=3>");
  EXPECT_EQ(value_of(to_value(Value::structure({{"k", Value::tuple({1})}}))), "<k=<1>>");
}

TEST(ToValue, RefusesWhatCannotBeAConstant) {
  EXPECT_THROW(to_value(Value::clients({1, 2})), TypeError);
  EXPECT_THROW(to_value(std::multimap<std::string, int>{{"a", 1}, {"a", 2}}), ValueError);
}

TEST(Traced, SlicesAsPythonDoes) {
  const Traced v = renamed(to_value(std::vector{0, 10, 20, 30, 40}));
  EXPECT_EQ(to_string(v.slice(kOpen, 2)), "<comp#1(),comp#2()>");
  EXPECT_EQ(to_string(v.slice(-3, kOpen)), "<comp#3(),comp#4(),comp#5()>");
  EXPECT_EQ(to_string(v.slice(kOpen, kOpen, 2)), "<comp#1(),comp#3(),comp#5()>");
  EXPECT_EQ(to_string(v.slice(kOpen, kOpen)), to_string(v));
  EXPECT_EQ(value_of(v.slice(kOpen, kOpen, -1)), "<40,30,20,10,0>");
  EXPECT_EQ(value_of(v.slice(-2, 0, -2)), "<30,10>");
  EXPECT_EQ(value_of(v.slice(-99, 99, INT64_MAX)), "<0>");
  EXPECT_EQ(value_of(v.slice(99, -99, INT64_MIN)), "<40>");
  EXPECT_THROW(v.slice(2, 2), ValueError);
  EXPECT_THROW(v.slice(kOpen, kOpen, 0), ValueError);
  EXPECT_THROW(Traced(1).slice(0, 1), TypeError);
}

TEST(Traced, OnlyAFederatedSliceKeepsItsNames) {
  EXPECT_EQ(to_string(Traced(var("s", "<a=int32,b=bool>")).slice(kOpen, kOpen, -1)), "<s[1],s[0]>");
  EXPECT_EQ(to_string(Traced(var("s", "{<a=int32,b=bool>}@CLIENTS")).slice(1, kOpen)),
            "federated_map(<(x -> <b=x[1]>),s>)");
}

TEST(Traced, SelectsByNameAndIndex) {
  const Traced s = var("s", "<a=int32,b=bool>");
  EXPECT_EQ(join(std::vector{s["b"], s[0], s[-1]}), "s.b, s[0], s[1]");
  const Traced literal = {{"p", var("x")}, {"q", var("y")}};
  EXPECT_EQ(join(std::vector{literal["q"], literal[0]}), "y, x");
  EXPECT_THROW(s[2], TypeError);
  EXPECT_THROW(s[-3], TypeError);
  EXPECT_THAT(message_of<TypeError>([&] { s["c"]; }), HasSubstr("has no field 'c'"));
  EXPECT_THROW(s[0][0], TypeError);
}

TEST(Traced, SelectsInsideAFederatedValue) {
  EXPECT_EQ(to_string(Traced(var("s", "<a=int32>@SERVER"))["a"]),
            "federated_apply(<(x -> x.a),s>)");
  EXPECT_EQ(to_string(Traced(var("s", "<a=int32>@CLIENTS"))[0].type()), "int32@CLIENTS");
  EXPECT_EQ(to_string(Traced(var("s", "{<a=int32>}@CLIENTS"))[0].type()), "{int32}@CLIENTS");
}

TEST(Traced, AddsValuesOfOneType) {
  EXPECT_EQ(to_string(Traced(var("x")) + var("y")), "generic_plus(<x,y>)");
  EXPECT_EQ(value_of(to_value(std::pair(1, 0.5F)) + to_value(std::pair(2, 1.0F))), "<3,1.5>");
  EXPECT_EQ(value_of(federated_value(1, kServer) + federated_value(2, kServer)), "3");
  EXPECT_THROW(Traced(1) + 1.5F, TypeError);
}

TEST(Tracing, BindsEachCallToALocalButNestsThemOutside) {
  const Traced f = var("f", "(int32 -> int32)");
  const auto body = [&](const Traced& x) {
    const Traced y = f(f(x));
    return Traced::tuple({y, y});
  };
  EXPECT_EQ(to_string(federated_computation(kInt, body, "g")),
            "(g_arg -> (let fc_g_symbol_0=f(g_arg),fc_g_symbol_1=f(fc_g_symbol_0) in "
            "<fc_g_symbol_1,fc_g_symbol_1>))");
  EXPECT_EQ(to_string(body(var("x"))), "<f(f(x)),f(f(x))>");
}

TEST(Tracing, ARandomCallRunsOnceHoweverOftenItIsUsed) {
  const Computation draw = local_computation(
      [](const GraphBuilder& graph) { return random_uniform(shape_constant(graph, {})); });
  const Value draws = evaluate_plainly(federated_computation([&] {
    const Traced first = draw();
    return Traced::tuple({first, first, draw()});
  }));
  EXPECT_EQ(draws[0].item<float>(), draws[1].item<float>());
  EXPECT_NE(draws[0].item<float>(), draws[2].item<float>());
}

TEST(Tracing, AnInnerFunctionMayCaptureButItsValuesCannotLeave) {
  const Computation outer = federated_computation(
      {{"k", kInt}, {"xs", at_clients(kInt)}}, [](const Traced& k, const Traced& xs) {
        return federated_map(
            federated_computation(kInt, [&](const Traced& x) { return subtract()(x, k); }), xs);
      });
  EXPECT_EQ(to_string(evaluate_plainly(outer, Value::tuple({1, Value::clients({5, 7})}))), "{4,6}");
  std::optional<Traced> leaked;
  federated_computation(kInt, [&](const Traced& x) { return *(leaked = x); });
  EXPECT_THAT(message_of([&] { value_of(*leaked); }), HasSubstr("cannot be used outside"));
}

TEST(Tracing, AFailedTraceLeavesNoScopeBehind) {
  EXPECT_THROW(federated_computation(kInt, [](const Traced& x) { return federated_sum(x); }),
               TypeError);
  EXPECT_THROW(
      federated_computation(Type::tuple({kInt}), [](const Traced& a, const Traced&) { return a; }),
      TypeError);
  EXPECT_EQ(to_value(1).expr().kind(), Expr::Kind::kCall);
  EXPECT_THROW(Computation{test::number(1)}, TypeError);
}

TEST(Tracing, ZipsAStructOfPlacedValuesWhereOneIsExpected) {
  const Traced a = var("a", "{int32}@CLIENTS");
  EXPECT_EQ(to_string(federated_sum({{"n", a}})), "federated_sum(federated_zip_at_clients(<n=a>))");
  EXPECT_EQ(to_string(Traced(var("f", "({<int32,int32>}@CLIENTS -> bool)"))(a, a)),
            "f(federated_zip_at_clients(<a,a>))");
  EXPECT_THROW(federated_zip(Traced::tuple({a, var("s", "int32@SERVER")})), TypeError);
  EXPECT_THROW(federated_zip(a), TypeError);
}

TEST(Tracing, SequenceOperatorsReachIntoAPlacedSequence) {
  const Traced data = var("d", "{int32*}@CLIENTS");
  EXPECT_EQ(to_string(sequence_sum(data).type()), "{int32}@CLIENTS");
  EXPECT_EQ(to_string(sequence_map(var("f", "(int32 -> bool)"), data).type()), "{bool*}@CLIENTS");
  for (const Traced& zero : {Traced(0), federated_value(0, kClients)}) {
    EXPECT_EQ(to_string(sequence_reduce(data, zero, subtract()).type()), "{int32}@CLIENTS");
  }
}

TEST(GetCurried, TakesOneElementAtATime) {
  const Computation curried = get_curried(subtract());
  EXPECT_EQ(to_string(curried.type()), "(int32 -> (int32 -> int32))");
  EXPECT_EQ(to_string(renamed(curried)), "(arg0 -> (arg1 -> comp#1(<arg0,arg1>)))");
  EXPECT_EQ(value_of(curried(10)(3)), "7");
  EXPECT_EQ(to_string(get_curried(var("f", "(<a=int32,b=bool,c=str> -> T)")).type()),
            "(int32 -> (bool -> (str -> T)))");
  for (const char* type : {"int32", "( -> int32)", "(int32 -> int32)", "(<> -> int32)"}) {
    EXPECT_THROW(get_curried(var("f", type)), TypeError) << type;
  }
}

}  // namespace
}  // namespace hansa
