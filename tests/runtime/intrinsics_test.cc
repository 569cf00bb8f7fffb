// What each intrinsic gives, in the runtime and in the plain evaluator.
#include <limits>

#include "hansa/hansa.h"
#include "hansa/runtime/plain_evaluator.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using ::testing::HasSubstr;

const Type kInt = DType::kInt32;
const Type kFloat = DType::kFloat32;

/// The printed result, which must be the same every way that it is computed.
std::string result(const Computation& computation, const std::optional<Value>& argument,
                   const CallOptions& options = {}) {
  std::string text = to_string(Runtime({.threads = 1}).run(computation, argument, options));
  EXPECT_EQ(
      to_string(Runtime({.threads = 3, .optimize = false}).run(computation, argument, options)),
      text);
  EXPECT_EQ(to_string(evaluate_plainly(computation, argument, options)), text);
  return text;
}

template <typename E = ExecutionError>
std::string error(const Computation& computation, const std::optional<Value>& argument,
                  const CallOptions& options = {}) {
  EXPECT_THROW(evaluate_plainly(computation, argument, options), E);
  return message_of<E>([&] { Runtime({.threads = 2}).run(computation, argument, options); });
}

Computation on_clients(const Type& member, const std::function<Traced(const Traced&)>& body) {
  return federated_computation(at_clients(member), body);
}

Computation digits() {
  return local_computation(
      Type::tuple({kInt, kInt}),
      [](const Symbols& number, const Symbols& digit) { return number * 10 + digit; });
}

Value ints(const std::vector<Value>& elements) { return Value::sequence(elements, kInt); }

TEST(Intrinsics, BroadcastMapAndZip) {
  const Computation scale = federated_computation(
      {{"s", at_server(kInt)}, {"x", at_clients(kInt)}}, [](const Traced& s, const Traced& x) {
        const Traced pairs = federated_zip({{"s", federated_broadcast(s)}, {"x", x}});
        return Traced{{"pairs", pairs},
                      {"numbers", federated_map(digits(), Traced::tuple({pairs["s"], pairs[-1]}))}};
      });
  EXPECT_EQ(to_string(scale.type()),
            "(<s=int32@SERVER,x={int32}@CLIENTS> -> "
            "<pairs={<s=int32,x=int32>}@CLIENTS,numbers={int32}@CLIENTS>)");
  EXPECT_EQ(result(scale, Value::tuple({7, Value::clients({1, 2})})),
            "<pairs={<s=7,x=1>,<s=7,x=2>},numbers={71,72}>");
}

TEST(Intrinsics, ValueAndEvalNeedTheCohortsSize) {
  const Computation placed = federated_computation([] {
    const Computation five = federated_computation([] { return Traced(5); });
    return Traced::tuple({federated_sum(federated_value(2, kClients)),
                          federated_eval(five, kClients), federated_eval(five, kServer)});
  });
  EXPECT_EQ(result(placed, {}, {.clients = 3}), "<6,{5,5,5},5>");
  EXPECT_THAT(error<ValueError>(placed, {}), HasSubstr("the number of clients must be given"));
}

TEST(Intrinsics, SumsAndExtremes) {
  const Computation all = on_clients(kInt, [](const Traced& x) {
    return Traced::tuple({federated_sum(x), federated_min(x), federated_max(x)});
  });
  EXPECT_EQ(result(all, Value::clients({4, -2, 9})), "<11,-2,9>");
  EXPECT_EQ(result(all, Value::clients({})), "<0,2147483647,-2147483648>");
  const Computation ragged = on_clients(Type::tensor(DType::kInt32, {kUnknown}), federated_sum);
  EXPECT_THAT(error(ragged, Value::clients(
                                {Tensor::vector<int32_t>({1}), Tensor::vector<int32_t>({1, 2})})),
              HasSubstr("different shapes, [1] and [2]"));
}

TEST(Intrinsics, Means) {
  const Computation mean = on_clients(kFloat, [](const Traced& x) { return federated_mean(x); });
  EXPECT_EQ(result(mean, Value::clients({1.0F, 2.0F})), "1.5");
  EXPECT_THAT(error(mean, Value::clients({})), HasSubstr("there are no clients"));
  const Computation weighted = on_clients(
      Type::tuple({kFloat, kInt}), [](const Traced& x) { return federated_mean(x[0], x[1]); });
  EXPECT_EQ(result(weighted, Value::clients({Value::tuple({1.0F, 3}), Value::tuple({5.0F, 1})})),
            "2");
  EXPECT_THAT(result(weighted, Value::clients({Value::tuple({1.0F, 0})})), HasSubstr("nan"));
  EXPECT_THAT(result(weighted, Value::clients({})), HasSubstr("nan"));
}

TEST(Intrinsics, AggregateFoldsInCohortOrder) {
  const Computation number = on_clients(kInt, [](const Traced& x) {
    return federated_aggregate(
        x, 9, digits(), digits(),
        local_computation(kInt, [](const Symbols& total) { return -total; }));
  });
  EXPECT_EQ(result(number, Value::clients({1, 2, 3, 4, 5, 6, 7, 8})), "-912345678");
  EXPECT_EQ(result(number, Value::clients({})), "-9");
}

TEST(Intrinsics, SelectGivesEachClientItsKeys) {
  const Computation lookup = on_clients(Type::tensor(DType::kInt32, {2}), [](const Traced& keys) {
    return federated_select(keys, federated_value(5, kServer), federated_value(7, kServer),
                            digits());
  });
  EXPECT_EQ(result(lookup, Value::clients(
                               {Tensor::vector<int32_t>({0, 5}), Tensor::vector<int32_t>({2, 2})})),
            "{[70,75]*,[72,72]*}");
  EXPECT_THAT(error(lookup, Value::clients({Tensor::vector<int32_t>({0, 6})})),
              HasSubstr("client '0': federated_select: the key 6 is outside [0, 5]"));
}

TEST(Intrinsics, SecureSumsCheckTheirInputs) {
  const Computation bounded = on_clients(Type::tuple({kInt, kInt}), [](const Traced& x) {
    return federated_secure_sum(x, Value::tuple({3, 10}));
  });
  EXPECT_EQ(result(bounded, Value::clients({Value::tuple({3, 10}), Value::tuple({3, 0})})),
            "<6,10>");
  EXPECT_THAT(error(bounded, Value::clients({Value::tuple({4, 0})})),
              HasSubstr("the input 4 is outside [0, 3]"));
  const Computation bits =
      on_clients(kInt, [](const Traced& x) { return federated_secure_sum_bitwidth(x, 3); });
  EXPECT_EQ(result(bits, Value::clients({7, 7})), "14");
  EXPECT_THAT(
      error(bits, Value::clients({7, 8})),
      HasSubstr("client '1': federated_secure_sum_bitwidth: the input 8 is outside [0, 7]"));
  EXPECT_THAT(error(bits, Value::clients({-1})), HasSubstr("the input -1"));
}

TEST(Intrinsics, SecureSumsNeverWrap) {
  const auto sums_of = [](DType dtype) {
    return std::array{
        on_clients(dtype, [](const Traced& x) { return federated_secure_sum(x, INT64_MAX); }),
        on_clients(dtype, [](const Traced& x) { return federated_secure_sum_bitwidth(x, 63); })};
  };
  for (const Computation& sum : sums_of(DType::kInt32)) {
    EXPECT_EQ(result(sum, Value::clients({INT32_MAX - 3, 1, 2})), "2147483647");
    EXPECT_THAT(error(sum, Value::clients({INT32_MAX - 3, 2, 2})), HasSubstr("wrap in int32"));
    // Wrapped, this total would be 8.
    EXPECT_THAT(error(sum, Value::clients(std::vector<Value>(8, (1 << 29) + 1))),
                HasSubstr("wrap in int32"));
  }
  for (const Computation& sum : sums_of(DType::kUInt8)) {
    EXPECT_EQ(result(sum, Value::clients({uint8_t{200}, uint8_t{55}})), "255");
    EXPECT_THAT(error(sum, Value::clients({uint8_t{200}, uint8_t{56}})),
                HasSubstr("wrap in uint8"));
  }
  for (const Computation& sum : sums_of(DType::kInt64))
    EXPECT_THAT(error(sum, Value::clients({INT64_MAX, int64_t{1}})), HasSubstr("wrap in int64"));
}

TEST(Intrinsics, AModularSumDoesNotOverflow) {
  constexpr int32_t kModulus = std::numeric_limits<int32_t>::max();
  const Computation modular =
      on_clients(kInt, [&](const Traced& x) { return federated_secure_modular_sum(x, kModulus); });
  EXPECT_EQ(result(modular, Value::clients({kModulus - 1, kModulus - 1, -3, 10})), "5");
  EXPECT_THAT(
      error(on_clients(kInt, [](const Traced& x) { return federated_secure_modular_sum(x, 0); }),
            Value::clients({1})),
      HasSubstr("the modulus must be at least 1"));
}

TEST(Intrinsics, SequencesWorkAtClientsWithCaptures) {
  const Computation all = federated_computation(
      Type::tuple({kInt, at_clients(Type::sequence(kInt))}),
      [](const Traced& k, const Traced& data) {
        const Traced shifted =
            sequence_map(federated_computation(kInt, [&](const Traced& x) { return x + k; }), data);
        return Traced::tuple(
            {shifted, sequence_reduce(shifted, k, digits()), sequence_sum(shifted)});
      });
  EXPECT_EQ(result(all, Value::tuple({1, Value::clients({ints({1, 2, 3}), ints({})})})),
            "<{[2,3,4]*,[]*},{1234,1},{9,0}>");
}

TEST(Intrinsics, CollectKeepsCohortOrder) {
  const Computation collect =
      on_clients(kInt, [](const Traced& x) { return Expr::call(Intrinsic::kCollect, x.expr()); });
  EXPECT_EQ(result(collect, Value::clients({3, 1, 2})), "[3,1,2]*");
}

TEST(Intrinsics, GenericArithmeticLooksThroughStructsAndPlacements) {
  const Type mixed = Type::tuple({kInt, at_server(kFloat), at_clients(kInt)});
  const auto generic = [&](Intrinsic intrinsic) {
    return federated_computation(Type::tuple({mixed, mixed}), [=](const Traced& pair) {
      return Expr::call(intrinsic, pair.expr());
    });
  };
  const Value pair = Value::tuple({Value::tuple({3, 1.0F, Value::clients({1, 6})}),
                                   Value::tuple({2, 4.0F, Value::clients({2, 3})})});
  EXPECT_EQ(result(generic(Intrinsic::kGenericPlus), pair), "<5,5,{3,9}>");
  EXPECT_EQ(result(generic(Intrinsic::kGenericMultiply), pair), "<6,4,{2,18}>");
  EXPECT_EQ(result(generic(Intrinsic::kGenericDivide), pair), "<1.5,0.25,{0.5,2}>");
  EXPECT_EQ(
      result(federated_computation([&] { return Expr::intrinsic(Intrinsic::kGenericZero, mixed); }),
             {}, {.clients = 2}),
      "<0,0,{0,0}>");
}

TEST(Arguments, AreCheckedWithThePathToTheFault) {
  const Computation pass =
      federated_computation({{"s", at_server(kInt)},
                             {"a", at_clients(Type::structure({{"w", kFloat}}))},
                             {"b", at_clients(kInt)}},
                            [](const Traced& whole) { return whole; });
  const Value good = Value::clients({Value::tuple({1.0F})}, {"ann"});
  EXPECT_EQ(error<TypeError>(pass, Value::tuple({1.5F, good, good})),
            "argument.s: expected int32, got float32");
  EXPECT_EQ(error<TypeError>(pass, Value::tuple({1, Value::clients({Value::tuple({1})}, {"ann"}),
                                                 Value::clients({1}, {"ann"})})),
            "client 'ann': argument.a: at .w: expected float32, got int32");
  EXPECT_EQ(error<ValueError>(pass, Value::tuple({1, good, Value::clients({1, 2})})),
            "argument.a has 1 clients, but argument.b has 2");
  EXPECT_THAT(error<ValueError>(pass, Value::tuple({1, good, Value::clients({1}, {"bob"})})),
              HasSubstr("client 'ann' where argument.b has client 'bob'"));
  EXPECT_THAT(error<TypeError>(pass, Value::tuple({1, good})), HasSubstr("argument: expected <s="));
  EXPECT_THAT(error<TypeError>(pass, {}), HasSubstr("needs an argument"));
  EXPECT_THAT(
      error<ValueError>(on_clients(kInt, federated_sum), Value::clients({1, 2}, {"a", "a"})),
      HasSubstr("client 'a' twice"));
}

}  // namespace
}  // namespace hansa::test
