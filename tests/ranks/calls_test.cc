// Calls of a runtime that several ranks share.

#include "hansa/hansa.h"
#include "hansa/runtime/client_state_store.h"
#include "tests/ranks/threads_as_ranks.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"
#include "tests/support/programs.h"

namespace hansa::test {
namespace {

using testing::HasSubstr;

const Type kInt = DType::kInt32;

std::vector<std::string> ids(size_t count, size_t first = 0) {
  std::vector<std::string> names(count);
  for (std::string& name : names) name = fmt::format("c{}", first++);
  return names;
}

Traced fold_sum(const Traced& value, const Traced& zero) {
  const Type& type = zero.type();
  const Computation add = local_computation(
      Type::tuple({type, type}), [](const Symbols& a, const Symbols& b) { return a + b; });
  return federated_aggregate(value, zero, add, add,
                             federated_computation(type, [](const Traced& x) { return x; }));
}

Computation total(bool folds = false) {
  return federated_computation(
      at_clients(kInt), [&](const Traced& x) { return folds ? fold_sum(x, 0) : federated_sum(x); });
}

TEST(SharedCalls, RandomProgramsGiveOneProcesssResult) {
  std::vector<RandomProgram> programs;
  std::vector<std::string> expected;
  Runtime alone({.threads = 1, .seed = 7});
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const RandomProgram& program = programs.emplace_back(random_program(seed, true));
    expected.push_back(to_string(alone.run(program.computation, program.argument)));
  }
  for (const int size : {2, 4}) {
    on_ranks(size, [&](const RanksPtr& ranks) {
      Runtime runtime({.threads = 1 + ranks->rank() % 2, .seed = 7, .ranks = ranks});
      for (size_t seed = 0; seed < programs.size(); ++seed) {
        const Value result = runtime.run(programs[seed].computation, programs[seed].argument);
        EXPECT_EQ(to_string(result), expected[seed]) << seed;
      }
    });
  }
}

TEST(SharedCalls, SumsHaveTheSameBitsHoweverClientsArePlaced) {
  const Shape shape = {5000};
  for (const bool folds : {false, true}) {
    const Computation sums = federated_computation(
        at_clients(Type::tensor(DType::kFloat32, shape)), [&](const Traced& x) {
          return Traced::tuple(
              {federated_sum(x),
               folds ? fold_sum(x, Tensor::zeros(DType::kFloat32, shape)) : federated_max(x)});
        });
    for (const size_t count : {0, 1, 2, 13, 70}) {
      std::vector<double> costs(count);
      for (size_t position = 0; position < count; ++position)
        costs[position] = position % 11 == 3 ? 40 : 1;
      const auto load = [&](size_t position) {
        Random random(position);
        return random_tensor(random, shape, -1e3, 1e3);
      };
      const Value cohort = Value::clients(ids(count), load, costs);
      Traffic wanted;
      const Value expected = Runtime({.threads = 1}).run(sums, cohort, {.traffic = &wanted});
      for (const int size : {2, 3, 7}) {
        on_ranks(size, [&](const RanksPtr& ranks) {
          Traffic traffic;
          const Value got =
              Runtime({.threads = 2, .ranks = ranks}).run(sums, cohort, {.traffic = &traffic});
          EXPECT_TRUE(identical(got[0].tensor(), expected[0].tensor()) &&
                      identical(got[1].tensor(), expected[1].tensor()))
              << count << " on " << size;
          EXPECT_EQ(traffic.up, wanted.up);
        });
      }
    }
  }
}

TEST(SharedCalls, AllRanksRunRankZerosProgramWithItsRandomKey) {
  std::vector<std::string> results(3);
  const auto run = [](int offset, const RuntimeOptions& options) {
    const Computation draw = local_computation([&](const GraphBuilder& graph) {
      return random_uniform(shape_constant(graph, {}), DType::kFloat64) + offset;
    });
    const Computation draws =
        federated_computation([&] { return federated_eval(draw, Placement::kClients); });
    return to_string(Runtime(options).run(draws, std::nullopt, {.clients = 6}));
  };
  on_ranks(3, [&](const RanksPtr& ranks) {
    results[ranks->rank()] = run(ranks->rank(), {.seed = ranks->rank(), .ranks = ranks});
  });
  EXPECT_THAT(results, testing::Each(run(0, {.seed = 0})));
}

TEST(SharedCalls, EveryRankHearsOfTheFirstClientThatFailsAndCanGoOn) {
  const Value cohort = Value::clients(ids(12), [](size_t position) -> Value {
    if (position == 5 || position == 10) throw FileError("the disk is gone");
    return 1;
  });
  for (const bool folds : {false, true}) {
    const Computation sum = total(folds);
    on_ranks(3, [&](const RanksPtr& ranks) {
      Runtime runtime({.threads = 2, .ranks = ranks});
      EXPECT_THAT(message_of<FileError>([&] { runtime.run(sum, cohort); }),
                  testing::ContainsRegex("'c5'.*the disk is gone"));
      EXPECT_EQ(runtime.run(sum, Value::clients({1, 2, 3, 4})).item<int32_t>(), 10);
    });
  }
}

TEST(SharedCalls, RanksThatDisagreeGetAnErrorAndNoResult) {
  const Computation sum = total();
  on_ranks(3, [&](const RanksPtr& ranks) {
    Runtime runtime({.threads = 1, .ranks = ranks});
    const bool is_odd_one = ranks->rank() == 2;
    const Value cohort = Value::clients({1, 2}, ids(2, is_odd_one ? 1 : 0));
    EXPECT_THAT(message_of([&] { runtime.run(sum, cohort); }),
                HasSubstr("rank 2 has other clients"));
    EXPECT_THAT(message_of([&] { is_odd_one ? ranks->broadcast(1) : runtime.run(sum, cohort); }),
                HasSubstr("out of step"));
  });
}

TEST(SharedCalls, NoRankWaitsForOneThatHasLeft) {
  const Computation sum = total();
  for (const int leaver : {0, 2}) {
    on_ranks(3, [&](const RanksPtr& ranks) {
      if (ranks->rank() == leaver) return;
      Runtime runtime({.threads = 1, .ranks = ranks});
      EXPECT_THAT(message_of<ExecutionError>([&] {
                    runtime.run(sum, Value::clients({1, 2, 3}));
                  }),
                  HasSubstr(fmt::format("rank {} has ended", leaver)));
    });
  }
}

TEST(SharedCalls, AStateFollowsItsClientFromRankToRank) {
  const Computation count = federated_computation(at_clients(kInt), [](const Traced& states) {
    const Computation next =
        local_computation(kInt, [](const Symbols& n) { return n.symbol() + 1; });
    return Traced{{"client_state", federated_map(next, states)}};
  });
  for (const int64_t memory_bytes : {0, 1000}) {
    on_ranks(3, [&](const RanksPtr& ranks) {
      Runtime runtime({.threads = 2, .ranks = ranks});
      ClientStateStore store(0, {.memory_bytes = memory_bytes});
      if (ranks->rank() == 0) {
        store.stage("c5", 100);
        store.commit();
      }
      store.spread(*ranks);
      // The cohort slides, so that c5 is first the last rank's and in the end rank 0's.
      for (size_t first = 0; first < 6; ++first) {
        runtime.run(count, store.cohort(ids(6, first)),
                    {.sinks = {{"client_state", store.sink()}}});
        store.commit();
      }
      std::vector<int32_t> counts;
      for (const std::string& id : ids(12)) counts.push_back(store.get(id).item<int32_t>());
      EXPECT_THAT(counts, testing::ElementsAre(1, 2, 3, 4, 5, 106, 5, 4, 3, 2, 1, 0));
      EXPECT_EQ(store.ids().size(), 11U);
    });
  }
}

}  // namespace
}  // namespace hansa::test
