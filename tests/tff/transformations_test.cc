#include <gmock/gmock.h>

#include <limits>

#include "hansa/base/limits.h"
#include "hansa/language/federated.h"
#include "hansa/local/trace.h"
#include "hansa/ops/math.h"
#include "hansa/runtime/plain_evaluator.h"
#include "hansa/tff/transformations.h"
#include "tests/support/exprs.h"

namespace hansa {
namespace {

using enum Intrinsic;
using test::lambda;
using test::let;
using test::number;
using test::var;
using ::testing::HasSubstr;
using Transformation = std::function<Transformed(const Expr&)>;
constexpr DType kInt = DType::kInt32;

Expr call(const Expr& function, const Expr& argument) { return Expr::call(function, argument); }
Expr pair(const Expr& a, const Expr& b) { return Expr::tuple({a, b}); }
Expr map(const Expr& function, const Expr& values) {
  return Expr::call(kMap, pair(function, values));
}

Expr add(int32_t amount) {
  return local_computation(kInt, [&](const Symbol& x) { return x + amount; }).expr();
}

std::string text(const Transformed& result) {
  if (!result.changed) return "unchanged";
  return to_string(replace_compiled_computations_names_with_unique_names(result.expr).expr);
}

std::string run(const Expr& function, const std::optional<Value>& argument = std::nullopt) {
  return to_string(evaluate_plainly(Computation(function), argument));
}

std::vector<Transformation> all_that_keep_meaning() {
  return {replace_compiled_computations_names_with_unique_names,
          uniquify_reference_names,
          [](const Expr& expr) { return inline_block_locals(expr); },
          replace_called_lambda_with_block,
          replace_selection_from_tuple_with_element,
          remove_unused_block_locals,
          remove_mapped_or_applied_identity,
          replace_intrinsics_with_bodies,
          replace_secure_intrinsics_with_insecure_bodies,
          to_call_dominant,
          merge_chained_federated_maps_or_applys,
          fuse_local_computations};
}

class Transform : public ::testing::Test {
 protected:
  const Expr f = var("f", "(int32 -> int32)");
  const Expr x = var("x");
  const Expr y = var("y");
  const Expr z = var("z");
  const Expr each = var("each", "{int32}@CLIENTS");
};

TEST_F(Transform, NumbersCompiledComputationsEvenIfIdentical) {
  const Expr one = add(1);
  const Transformed named = replace_compiled_computations_names_with_unique_names(
      let({{y, call(one, call(one, x))}}, pair(add(1), y)));
  EXPECT_EQ(to_string(named.expr), "(let y=comp#1(comp#2(x)) in <comp#3,y>)");
  EXPECT_FALSE(replace_compiled_computations_names_with_unique_names(lambda(x, x)).changed);
}

TEST_F(Transform, MakesNamesUniqueAndLeavesFreeOnes) {
  const Expr other = var("x");
  const Expr same = lambda(y, y);
  EXPECT_EQ(text(uniquify_reference_names(
                let({{other, x}}, Expr::tuple({other, x, same, same, var("_var1")})))),
            "(let _var2=x in <_var2,x,(y -> y),(_var3 -> _var3),_var1>)");
  EXPECT_EQ(text(uniquify_reference_names(let({{y, x}}, y))), "unchanged");
}

TEST_F(Transform, InlinesACallOnlyWhereItRunsAsOften) {
  const Expr twice = let({{y, call(f, x)}}, pair(y, y));
  EXPECT_EQ(text(inline_block_locals(let({{y, call(f, x)}, {z, call(f, y)}}, z))), "f(f(x))");
  EXPECT_EQ(text(inline_block_locals(let({{y, x}, {z, call(f, y)}}, pair(y, y)))), "<x,x>");
  EXPECT_EQ(text(inline_block_locals(twice)), "unchanged");
  EXPECT_EQ(text(inline_block_locals(let({{y, call(f, x)}}, lambda(z, y)))), "unchanged");
  EXPECT_EQ(text(inline_block_locals(twice, {.duplicate_calls = true})), "<f(x),f(x)>");
}

TEST_F(Transform, InlinesOnlyTheNamedLocals) {
  const Expr again = var("y");
  EXPECT_EQ(text(inline_block_locals(let({{y, x}, {z, y}, {again, z}}, again),
                                     {.variable_names = std::set<std::string>{"y"}})),
            "(let z=x in z)");
}

TEST_F(Transform, InliningCapturesNothingAndGivesEachCopyItsOwnVariables) {
  EXPECT_EQ(text(inline_block_locals(let({{y, x}}, lambda(var("x"), y)))), "(_var1 -> x)");
  const Expr copies = inline_block_locals(let({{f, lambda(x, x)}}, pair(f, f))).expr;
  EXPECT_EQ(to_string(copies), "<(x -> x),(x -> x)>");
  EXPECT_FALSE(copies.elements()[0].parameter() == copies.elements()[1].parameter());
}

TEST_F(Transform, InliningANarrowerValueKeepsTheWiderType) {
  const Expr wide = var("w", "<a=int32,b=int32[?]>");
  const Expr expr = let({{wide, pair(x, var("v", "int32[2]"))}}, wide);
  for (const Transformed& result : {inline_block_locals(expr), to_call_dominant(expr)}) {
    EXPECT_EQ(text(result), "(let _var1=v in <a=x,b=_var1>)");
    EXPECT_TRUE(result.expr.type() == wide.type());
  }
}

TEST_F(Transform, TurnsCalledLambdasIntoBlocksAndSelectionsIntoElements) {
  const Expr curried = lambda(x, lambda(y, pair(x, y)));
  EXPECT_EQ(text(replace_called_lambda_with_block(call(call(curried, number(1)), number(2)))),
            "(let x=1,y=2 in <x,y>)");
  EXPECT_EQ(text(replace_called_lambda_with_block(Expr::call(Expr::lambda(std::nullopt, x)))), "x");
  EXPECT_EQ(text(replace_selection_from_tuple_with_element(
                Expr::selection(Expr::selection(pair(x, pair(y, z)), 1), 0))),
            "y");
}

TEST_F(Transform, RemovesUnusedLocalsAndMappedIdentities) {
  EXPECT_EQ(text(remove_unused_block_locals(let({{y, call(f, x)}, {z, y}}, x))), "x");
  EXPECT_EQ(text(remove_unused_block_locals(let({{y, x}, {z, x}}, z))), "(let z=x in z)");
  EXPECT_EQ(text(remove_mapped_or_applied_identity(map(lambda(x, x), map(lambda(y, y), each)))),
            "each");
  EXPECT_EQ(text(remove_mapped_or_applied_identity(map(lambda(x, y), each))), "unchanged");
  const Transformed equal =
      remove_mapped_or_applied_identity(map(lambda(x, x), var("same", "int32@CLIENTS")));
  EXPECT_EQ(text(equal), "(let _var1=same in _var1)");
  EXPECT_TRUE(equal.expr.type() == each.type());
}

TEST_F(Transform, CallDominantFormInlinesHigherOrderFunctions) {
  const Expr g = var("g", "(int32 -> int32)");
  const Expr twice = lambda(g, lambda(x, call(g, call(g, x))));
  EXPECT_EQ(text(to_call_dominant(lambda(each, map(call(twice, f), each)))),
            "(_var1 -> (let _var5=federated_map(<(_var2 -> (let _var3=f(_var2),_var4=f(_var3) in "
            "_var4)),_var1>) in _var5))");
}

TEST_F(Transform, MergesMapsUnlessTheMiddleValueIsNeeded) {
  EXPECT_EQ(text(merge_chained_federated_maps_or_applys(map(add(1), map(f, each)))),
            "(let _var4=federated_map(<(_var1 -> (let _var2=f(_var1),_var3=comp#1(_var2) in "
            "_var3)),each>) in _var4)");
  const Expr first = var("first", "{int32}@CLIENTS");
  const Expr second = var("second", "{int32}@CLIENTS");
  EXPECT_EQ(text(merge_chained_federated_maps_or_applys(
                let({{first, map(f, each)}, {second, map(f, first)}}, pair(first, second)))),
            "unchanged");
}

TEST_F(Transform, FusesLocalComputationsUpToWhatSeparatesThem) {
  const Transformed whole = fuse_local_computations(lambda(x, call(add(2), call(add(1), x))));
  EXPECT_EQ(text(whole), "comp#1");
  EXPECT_EQ(run(whole.expr, 10), "13");
  EXPECT_EQ(text(fuse_local_computations(map(add(2), map(add(1), each)))),
            "(let _var1=federated_map(<comp#1,each>) in _var1)");
  const Expr inner = call(f, call(add(2), call(add(1), x)));
  EXPECT_EQ(text(fuse_local_computations(pair(call(add(3), inner), call(add(4), x)))),
            "(let _var1=comp#1(<x>),_var2=f(_var1[0]),_var3=comp#2(_var2) in <_var3,_var1[1]>)");
}

TEST_F(Transform, FusedGraphsKeepTheirOwnVariables) {
  const Expr doubled =
      Expr::compiled(trace_graph_program(kInt, [](const GraphBuilder& graph, const Symbols& arg) {
        const Symbol handle = graph.apply(
            "VarHandleOp", {}, {{"dtype", kInt}, {"shape", Shape()}, {"shared_name", "v"}});
        graph.add_initializer(graph.add("AssignVariableOp", {handle, arg}).def.name);
        const std::string update = graph.add("AssignAddVariableOp", {handle, arg}).def.name;
        return graph.output(
            graph.add("ReadVariableOp", {handle}, {{"dtype", kInt}}, {.control_inputs = {update}}));
      }));
  const Transformed fused =
      fuse_local_computations(lambda(x, pair(call(doubled, call(doubled, x)), call(doubled, x))));
  EXPECT_EQ(text(fused), "comp#1");
  EXPECT_EQ(run(fused.expr, 3), "<12,6>");
}

TEST_F(Transform, FusionLeavesACallWhoseNamesReorderADataset) {
  const auto pass_on = [](const char* type) {
    return local_computation(parse_type(type), [](const Symbols& data) { return data; }).expr();
  };
  const Expr data = var("data", "<int32,bool>*");
  const Expr first = call(pass_on("<int32,bool>*"), data);
  const auto fused = [&](const char* type) {
    return fuse_local_computations(lambda(data, call(pass_on(type), first)));
  };
  EXPECT_EQ(text(fused("<x=int32,y=bool>*")), "comp#1");
  EXPECT_THAT(text(fused("<y=int32,x=bool>*")), HasSubstr("comp#2"));
}

TEST_F(Transform, NoneChangesHowOftenARandomCallRuns) {
  const Computation draw = local_computation(
      [](const GraphBuilder& graph) { return random_uniform(shape_constant(graph, {})); });
  const Expr once = var("once", "float32");
  const Expr shared = var("shared", "float32");
  const Expr fresh = var("fresh", "( -> float32)");
  const Expr a = var("a", "float32");
  const Expr drawn = Expr::call(draw.expr());
  const Expr program =
      Expr::lambda(std::nullopt,
                   let({{once, drawn}, {shared, drawn}, {fresh, Expr::lambda(std::nullopt, drawn)}},
                       Expr::tuple({pair(once, once), call(lambda(a, pair(a, a)), drawn),
                                    Expr::call(kEvalAtClients, Expr::lambda(std::nullopt, shared)),
                                    pair(Expr::call(fresh), Expr::call(fresh)),
                                    Expr::call(kEvalAtClients, fresh)})));
  for (const Transformation& first : all_that_keep_meaning()) {
    for (const Transformation& second : all_that_keep_meaning()) {
      const Computation changed(second(first(program).expr).expr);
      const Value result = evaluate_plainly(changed, std::nullopt, {.clients = 2});
      std::string pattern;
      for (size_t index = 0; index < result.size(); ++index) {
        const auto part = [&](size_t at) {
          const Value& two = result[index];
          return (two.kind() == Value::Kind::kClients ? two.client(at) : two[at]).item<float>();
        };
        pattern += part(0) == part(1) ? '=' : '!';
      }
      EXPECT_EQ(pattern, "===!!") << to_string(changed);
    }
  }
}

TEST_F(Transform, NoneMakesALongBlockDeep) {
  constexpr int kLength = 2000;
  const Expr one = add(1);
  std::vector<std::pair<Expr, Expr>> locals = {{var("v"), x}, {var("c", "{int32}@CLIENTS"), each}};
  for (int step = 0; step < kLength; ++step) {
    locals.emplace_back(var("v"), call(one, locals[locals.size() - 2].first));
    locals.emplace_back(var("c", "{int32}@CLIENTS"), map(one, locals[locals.size() - 2].first));
  }
  const Expr body = let(locals, pair(locals[locals.size() - 2].first, locals.back().first));
  const Expr program = lambda(x, let({{each, Expr::call(kValueAtClients, x)}}, body));
  for (const Transformation& transformation : all_that_keep_meaning()) {
    const Expr after = transformation(program).expr;
    EXPECT_LE(after.depth(), 110);
    EXPECT_EQ(to_string(evaluate_plainly(Computation(after), 1, {.clients = 1})), "<2001,{2001}>");
  }
}

TEST_F(Transform, FunctionsThatDoubleDoNotBlowUpInlining) {
  std::vector<std::pair<Expr, Expr>> locals = {{f, add(1)}};
  for (int step = 0; step < 200; ++step) {
    const Expr before = locals.back().first;
    locals.emplace_back(var("g", "(int32 -> int32)"), lambda(x, call(before, call(before, x))));
  }
  EXPECT_LT(to_string(inline_block_locals(let(locals, locals.back().first)).expr).size(), 100'000);
}

TEST_F(Transform, CallDominantFormRefusesCallsThatNestPastTheLimit) {
  std::vector<std::pair<Expr, Expr>> locals = {{f, add(1)}};
  for (int step = 0; step < limits::kEvaluationDepth; ++step) {
    locals.emplace_back(var("g", "(int32 -> int32)"), lambda(x, call(locals.back().first, x)));
  }
  EXPECT_THROW(to_call_dominant(let(locals, locals.back().first)), LimitError);
}

/// The intrinsic on `values`, before and after its reduction, or "error".
void expect_reduced(Intrinsic intrinsic, const char* type, const Value& values,
                    const std::string& expected) {
  const Expr argument = var("arg", type);
  const Expr before = lambda(argument, Expr::call(intrinsic, argument));
  const Transformed after =
      replace_intrinsics_with_bodies(replace_secure_intrinsics_with_insecure_bodies(before).expr);
  EXPECT_THAT(to_string(after.expr), ::testing::Not(HasSubstr(to_string(intrinsic))));
  for (const Expr& function : {before, after.expr}) {
    SCOPED_TRACE(fmt::format("{} on {}", function, values));
    if (expected == "error") {
      EXPECT_THROW(run(function, values), ExecutionError);
      EXPECT_THROW(Runtime().run(Computation(function), values), ExecutionError);
    } else {
      EXPECT_THAT(run(function, values), ::testing::MatchesRegex(expected));
      EXPECT_EQ(to_string(Runtime().run(Computation(function), values)), run(function, values));
    }
  }
}

Value clients(const std::vector<Value>& members) { return Value::clients(members); }

TEST(ReducedIntrinsics, KeepTheirMeaningAtTheEdges) {
  const Tensor three = Tensor::vector<int32_t>({1, 2, 3});
  const float infinity = std::numeric_limits<float>::infinity();
  expect_reduced(kSum, "{int32[?]}@CLIENTS", clients({three, three}), ".2,4,6.");
  expect_reduced(kSum, "{int32[?]}@CLIENTS", clients({}), "\\[\\]");
  expect_reduced(kSum, "{int32[?]}@CLIENTS", clients({three, Tensor::vector<int32_t>({1})}),
                 "error");
  const Type vector = parse_type("int32[?]");
  expect_reduced(kSequenceSum, "int32[?]*", Value::sequence({three, three}, vector), ".2,4,6.");
  expect_reduced(kSequenceSum, "int32[?]*", Value::sequence(std::vector<Value>(), vector),
                 "\\[\\]");
  expect_reduced(kMin, "{float32}@CLIENTS", clients({infinity}), "inf");
  expect_reduced(kMax, "{int32}@CLIENTS", clients({}), "-2147483648");
  expect_reduced(kMean, "{float32}@CLIENTS", clients({}), "error");
  expect_reduced(kWeightedMean, "<{float32}@CLIENTS,{int32}@CLIENTS>",
                 Value::tuple({clients({1.0F}), clients({0})}), "-?nan");
  expect_reduced(kGenericDivide, "<int32@SERVER,int32@SERVER>", Value::tuple({1, 2}), "0\\.5");
}

TEST(ReducedIntrinsics, SecureSumsStillCheckAndWrapTheirInputs) {
  const auto secure = [](Intrinsic intrinsic, const std::vector<Value>& inputs, int32_t bound,
                         const std::string& expected) {
    const std::string type = fmt::format("<{},int32>", at_clients(type_of(inputs[0])));
    expect_reduced(intrinsic, type.c_str(), Value::tuple({clients(inputs), bound}), expected);
  };
  secure(kSecureSum, {5, 4}, 5, "9");
  secure(kSecureSum, {6}, 5, "error");
  secure(kSecureSum, {-1}, 5, "error");
  secure(kSecureSum, {INT32_MAX, 1}, INT32_MAX, "error");
  secure(kSecureSumBitwidth, {int8_t{100}, int8_t{100}}, 7, "error");
  secure(kSecureSumBitwidth, {7, 7}, 3, "14");
  secure(kSecureSumBitwidth, {8}, 3, "error");
  secure(kSecureSumBitwidth, {INT64_MAX}, 63, "9223372036854775807");
  secure(kSecureSumBitwidth, {UINT64_MAX}, 63, "error");
  secure(kSecureModularSum, {-1, -12, 3}, 5, "0");
  secure(kSecureModularSum, {int8_t{127}, int8_t{127}}, 128, "126");
  secure(kSecureModularSum, {int8_t{1}}, 129, "error");
  secure(kSecureModularSum, {1}, 0, "error");
}

}  // namespace
}  // namespace hansa
