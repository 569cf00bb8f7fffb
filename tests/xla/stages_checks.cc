// Whole computations on the device, beside the native engine.
#include <gmock/gmock.h>

#include "hansa/backends/xla/pjrt/client.h"
#include "hansa/language/federated.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"
#include "hansa/runtime/runtime.h"
#include "hansa/types/type_parser.h"
#include "tests/support/graphs.h"
#include "tests/support/programs.h"

namespace hansa {
namespace {

using test::floats;
using test::ints;
using test::same_value;
using testing::HasSubstr;
using testing::ThrowsMessage;

class XlaStages : public testing::Test {
 protected:
  void expect_alike(const Computation& computation, const Value& argument) {
    EXPECT_TRUE(same_value(xla_.run(computation, argument, {.call_number = 1}),
                           native_.run(computation, argument, {.call_number = 1})));
  }

  std::vector<std::string> notices_;
  Runtime native_{{.seed = 3, .engine = {.kind = EngineKind::kNative}}};
  Runtime xla_{{.seed = 3,
                .engine = {.kind = EngineKind::kXla,
                           .on_notice = [this](const auto& text) { notices_.push_back(text); },
                           .xla = {.group_size = 3, .every_graph = true}}}};
};

Computation summed(std::string_view type, const std::function<Symbols(const Symbols&)>& work) {
  const Type member = parse_type(type);
  return federated_computation(at_clients(member), [&](const Traced& x) {
    return federated_sum(federated_map(local_computation(member, work), x));
  });
}

TEST_F(XlaStages, AgreeOnRandomPrograms) {
  const int64_t before = xla::counts().runs;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    const auto [computation, argument] = test::random_program(seed, true);
    expect_alike(computation, argument);
  }
  EXPECT_GT(xla::counts().runs - before, 40);
}

TEST_F(XlaStages, PaddingCountsForNothing) {
  // The logarithm of the padding is not finite, and the transposed rows are not a prefix.
  const Computation round = summed("float32[?,2]", [](const Symbols& x) {
    const Symbol flat = reshape(transpose(log(x.symbol()), {1, 0}), std::vector<int64_t>{-1});
    const Symbol both = concat({flat, 2 * flat}, 0);
    return Symbols::tuple({reduce_mean(both), reduce_max(-both), argmax(both, 0)});
  });
  Random random(1);
  std::vector<Value> clients;
  for (const int rows : {3, 1, 7, 2})
    clients.emplace_back(test::random_tensor(random, {rows, 2}, 2, 9));
  expect_alike(round, Value::clients(clients));
  EXPECT_THAT(notices_, testing::IsEmpty());
}

TEST_F(XlaStages, ElementsOfAFixedShapeAndSeededDrawsStepTogether) {
  const Type point = parse_type("float32[3]");
  const Computation step = local_computation(Type::tuple({point, point}), [](const Symbols& pair) {
    const GraphBuilder& graph = pair[0].symbol().graph();
    return 2 * pair[0].symbol() +
           pair[1].symbol() * graph.apply("RandomUniform", {graph.constant(ints({1}, {3}))},
                                          {{"dtype", DType::kFloat32}, {"seed", 5}});
  });
  const Computation round = federated_computation(
      Type::tuple({at_clients(Type::sequence(point)), point}),
      [&](const Traced& points, const Traced& zero) {
        return federated_sum(sequence_reduce(points, federated_value(zero, kClients), step));
      });
  std::vector<Value> clients;
  for (const size_t count : {2, 0, 5})
    clients.push_back(Value::sequence(std::vector<Value>(count, floats({3}, {1, 2, 3})), point));
  expect_alike(round, Value::tuple({Value::clients(clients), floats({3}, {0, 1, 0})}));
  EXPECT_THAT(notices_, testing::IsEmpty());
}

TEST_F(XlaStages, MoreClientsThanAWaveHolds) {
  std::vector<Value> clients;
  for (int32_t number = 0; number < 2501; ++number) clients.emplace_back(number);
  const Computation round = summed("int32", [](const Symbols& x) { return x.symbol() * 2; });
  EXPECT_EQ(xla_.run(round, Value::clients(clients)).item<int32_t>(), 2500 * 2501);
}

TEST_F(XlaStages, AFaultIsThatOfTheFirstClientThatHasOne) {
  const Computation round = summed("int32[1]", [](const Symbols& labels) {
    return softmax_cross_entropy(labels.symbol().graph().constant(floats({1, 2}, {0, 1})), labels);
  });
  const Value clients = Value::clients(
      {ints({1}, {0}), ints({1}, {7}), ints({1}, {1}), ints({1}, {9})}, {"a", "b", "c", "d"});
  EXPECT_THAT([&] { xla_.run(round, clients); },
              ThrowsMessage<ExecutionError>(AllOf(HasSubstr("client 'b'"), HasSubstr("7"))));
}

TEST_F(XlaStages, ClientsThatCannotBeStackedRunAloneAndThatIsTold) {
  const Computation round =
      summed("float32[1,?]", [](const Symbols& x) { return reduce_sum(x.symbol()); });
  expect_alike(round, Value::clients({floats({1, 1}, {1}), floats({1, 2}, {2, 3})}));
  EXPECT_THAT(notices_, testing::ElementsAre(HasSubstr("each runs alone")));
}

TEST_F(XlaStages, OpsWithNoLoweringAreAllListedBeforeAnyClientRuns) {
  const Computation round = summed("float32[2,2]", [](const Symbols& x) {
    const GraphBuilder& graph = x.symbol().graph();
    const Symbol now = cast(graph.apply("Timestamp", {}), DType::kFloat32);
    return graph.output(graph.add("Qr", {x.symbol()}), 0) + now;
  });
  const Value clients = Value::clients({"a"}, [&](size_t) {
    EXPECT_THAT(notices_, testing::ElementsAre(testing::EndsWith("Qr, Timestamp")));
    return Tensor::full(DType::kFloat32, {2, 2}, 1);
  });
  xla_.run(round, clients);
}

}  // namespace
}  // namespace hansa
