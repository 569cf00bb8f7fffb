// Where the compiler puts each piece of work.
#include "hansa/compiler/compile.h"
#include "hansa/hansa.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using ::testing::HasSubstr;

const Type kFloat = DType::kFloat32;

std::string stages_of(const Computation& computation) {
  return to_string(compiler::compile(computation.expr()));
}

Computation negate() {
  return local_computation(kFloat, [](const Symbols& x) { return -x; });
}
Computation subtract() {
  return local_computation(Type::tuple({kFloat, kFloat}),
                           [](const Symbols& a, const Symbols& b) { return a - b; });
}

TEST(Stages, IndependentAggregationsShareOnePass) {
  const Computation both = federated_computation(at_clients(kFloat), [](const Traced& x) {
    const Traced sum = federated_sum(x);
    return Traced::tuple({sum, federated_max(federated_map(negate(), x))});
  });
  EXPECT_EQ(stages_of(both), R"(stage 0
  server: call #0, call #3
  clients: load #0, call #2
  up: float32 by federated_sum
  up: float32 by federated_max
stage 1
)");
}

TEST(Stages, AClientValueThatALaterStageNeedsIsKept) {
  const Computation centred = federated_computation(at_clients(kFloat), [](const Traced& x) {
    const Traced y = federated_map(negate(), x);
    return federated_sum(
        federated_map(subtract(), Traced::tuple({y, federated_broadcast(federated_max(y))})));
  });
  EXPECT_EQ(stages_of(centred), R"(stage 0
  server: call #1, call #4
  clients: load #0, call #0
  kept: float32
  up: float32 by federated_max
stage 1
  down: float32
  clients: call #3
  up: float32 by federated_sum
stage 2
)");
}

TEST(Stages, ClientWorkWaitsForTheStageThatNeedsIt) {
  const Computation late = federated_computation(
      Type::tuple({at_clients(kFloat), at_clients(kFloat)}), [](const Traced& x, const Traced& y) {
        const Traced early = federated_map(negate(), y);
        return federated_sum(federated_map(
            subtract(), Traced::tuple({early, federated_broadcast(federated_sum(x))})));
      });
  const std::string text = stages_of(late);
  EXPECT_THAT(text, HasSubstr("stage 1\n  down: float32\n  clients: load #1, call #0, call #3\n"));
  EXPECT_THAT(text, ::testing::Not(HasSubstr("kept")));
}

TEST(Stages, UnusedWorkIsDropped) {
  const Computation idle = federated_computation(
      Type::tuple({at_server(kFloat), at_clients(kFloat)}), [](const Traced& s, const Traced& x) {
        federated_mean(federated_map(negate(), x));
        return s;
      });
  EXPECT_EQ(stages_of(idle), "stage 0\n");
}

TEST(Stages, FedAvgKeepsOnlyAFlagPerClient) {
  const learning::Model model = learning::sequential_classifier({4}, {learning::dense(3)});
  const compiler::StagedProgram round = compiler::compile(
      learning::build_fed_avg(model, {.report = learning::ClientReport::kRejected}).next.expr());
  ASSERT_EQ(round.stages.size(), 2U);
  ASSERT_EQ(round.stages[0].kept.size(), 1U);
  EXPECT_EQ(to_string(round.values[round.stages[0].kept[0]].type), "bool");
  EXPECT_FALSE(round.stages[1].has_clients());
}

TEST(Stages, RefuseWhatCannotRunByItself) {
  std::optional<Computation> inner;
  const Computation outer = federated_computation(
      kFloat,
      [&](const Traced& x) {
        inner = federated_computation([&] { return x; });
        return *inner;
      },
      "outer");
  EXPECT_THAT(message_of([&] { stages_of(*inner); }),
              HasSubstr("uses 'outer_arg' of type float32, which it does not bind"));
  EXPECT_THAT(message_of<TypeError>([&] { stages_of(outer); }),
              HasSubstr("no value has the type ( -> float32)"));
}

TEST(Stages, RefuseCallsThatNestTooDeeply) {
  const Variable x("x", kFloat);
  std::vector<Local> locals = {
      {Variable("f", Type::function(kFloat, kFloat)), Expr::lambda(x, Expr::reference(x))}};
  for (int count = 0; count < 5000; ++count) {
    const Expr wrapper =
        Expr::lambda(x, Expr::call(Expr::reference(locals.back().variable), Expr::reference(x)));
    locals.push_back({Variable("f", wrapper.type()), wrapper});
  }
  EXPECT_THROW(compiler::compile(Expr::block(locals, Expr::reference(locals.back().variable))),
               LimitError);
}

}  // namespace
}  // namespace hansa::test
