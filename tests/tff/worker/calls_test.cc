#include <thread>

#include "hansa/formats/computation_format.h"
#include "hansa/formats/value_format.h"
#include "tests/support/exprs.h"
#include "tests/support/programs.h"
#include "tests/support/samples.h"
#include "tests/tff/worker/serving.h"

namespace hansa::worker {
namespace {

using CallsTest = ServingTest;
using test::lambda;
using test::var;

std::optional<int64_t> cohort_of(const Value& value) {
  if (value.kind() == Value::Kind::kClients) return value.size();
  for (size_t index = 0; value.kind() == Value::Kind::kStruct && index < value.size(); ++index) {
    if (const auto size = cohort_of(value[index])) return size;
  }
  return std::nullopt;
}

/// (x -> (y -> x + y))
Expr adder() {
  const Expr x = var("x");
  const Expr y = var("y");
  return lambda(x, lambda(y, Expr::call(Intrinsic::kGenericPlus, Expr::tuple({x, y}))));
}

TEST_F(CallsTest, ValuesComeBackAsTheyWent) {
  for (const auto& [value, type] : test::sample_values()) {
    client_.open(cohort_of(value).value_or(0));
    EXPECT_EQ(client_.get_bytes(client_.put(value, type)), serialize_value(value, type))
        << to_string(type);
  }
}

TEST_F(CallsTest, RandomProgramsGiveWhatTheyGiveLocally) {
  Runtime runtime({.threads = 1});
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const auto [computation, argument] = test::random_program(seed);
    const Type& type = computation.type();
    client_.open(cohort_of(argument).value_or(0));
    const Ref result =
        client_.call(client_.put(computation.expr()), client_.put(argument, *type.parameter()));
    EXPECT_TRUE(test::same_value(deserialize_value(client_.get_bytes(result), type.result()),
                                 runtime.run(computation, argument)))
        << "seed " << seed;
  }
}

TEST_F(CallsTest, StructsAreBuiltAndTakenApart) {
  const Ref each = client_.put(Value::clients({1, 2, 3}), at_clients(DType::kInt32));
  const Ref inner = client_.structure({{"", put_int(7)}, {"", client_.structure({})}});
  const Ref whole = client_.structure({{"a", each}, {"b", inner}});
  EXPECT_EQ(to_string(client_.get(whole)), "<a={1,2,3},b=<7,<>>>");
  EXPECT_EQ(to_string(client_.get(client_.select(whole, 0))), "{1,2,3}");
  EXPECT_EQ(to_string(client_.get(client_.select(client_.select(whole, 1), 0))), "7");
}

TEST_F(CallsTest, TheExecutorTellsTheNumberOfClients) {
  const Computation count = federated_computation(
      [] { return federated_sum(federated_value(Traced(test::number(1)), Placement::kClients)); });
  EXPECT_EQ(client_.get(client_.call(client_.put(count.expr()))).item<int32_t>(), 3);
  client_.open(11);
  EXPECT_EQ(client_.get(client_.call(client_.put(count.expr()))).item<int32_t>(), 11);
}

TEST_F(CallsTest, AnAllEqualValueServesAsOnePerClient) {
  const Expr x = var("x", "<a={int32}@CLIENTS>");
  const Ref sum = client_.put(lambda(x, Expr::call(Intrinsic::kSum, Expr::selection(x, 0))));
  const Ref fives = client_.put(5, at_clients(DType::kInt32, true));
  EXPECT_EQ(client_.get(client_.call(sum, client_.structure({{"", fives}}))).item<int32_t>(), 15);
}

TEST_F(CallsTest, FunctionsAreResultsAndArguments) {
  const Ref ten = put_int(10);
  const Ref add_ten = client_.call(client_.put(adder()), ten);
  client_.dispose({ten});
  EXPECT_EQ(client_.get(client_.call(add_ten, put_int(1))).item<int32_t>(), 11);

  const Ref pair = client_.structure(
      {{"", add_ten}, {"", client_.put(Value::clients({1, 2, 3}), at_clients(DType::kInt32))}});
  const Type type = parse_type("(<(int32 -> int32),{int32}@CLIENTS> -> {int32}@CLIENTS)");
  const Ref map = client_.put(Expr::intrinsic(Intrinsic::kMap, type));
  EXPECT_EQ(to_string(client_.get(client_.call(map, pair))), "{11,12,13}");
  EXPECT_EQ(to_string(client_.get(client_.select(pair, 1))), "{1,2,3}");
  EXPECT_THAT([&] { client_.get(add_ten); },
              is_refused("INVALID_ARGUMENT", "called but not fetched"));
}

TEST_F(CallsTest, AStructMayHoldAComputation) {
  const std::string both = field(3, field(1, field(2, field(2, serialize_computation(adder())))) +
                                        field(1, field(2, serialize_value(2, DType::kInt32))));
  const Ref pair = client_.put_bytes(both);
  EXPECT_EQ(client_.get_bytes(pair), both);
  const Ref two = client_.select(pair, 1);
  EXPECT_EQ(
      client_.get(client_.call(client_.call(client_.select(pair, 0), two), two)).item<int32_t>(),
      4);
}

TEST_F(CallsTest, ARandomResultIsDrawnOncePerCall) {
  const Ref draw = client_.put(local_computation([](const GraphBuilder& graph) {
                                 return graph.apply("RandomUniform",
                                                    {graph.constant(Tensor::vector<int32_t>({8}))},
                                                    {{"dtype", DType::kFloat32}});
                               }).expr());
  const Ref first = client_.call(draw);
  EXPECT_EQ(client_.get_bytes(first), client_.get_bytes(first));
  EXPECT_NE(client_.get_bytes(first), client_.get_bytes(client_.call(draw)));
}

TEST_F(CallsTest, ManyProgramsShareAWorker) {
  std::vector<std::jthread> threads;
  threads.reserve(6);
  for (int32_t index = 0; index < 6; ++index) {
    threads.emplace_back([&, index] {
      Client own(server_->address());
      own.open(3);
      for (int32_t step = 0; step < 10; ++step) {
        const int32_t last = 100 * index + step;
        EXPECT_EQ(sum_on(step % 2 == 0 ? own : client_, last), 3 + last);
      }
    });
  }
}

}  // namespace
}  // namespace hansa::worker
