// Threads, memory and random numbers.
#include <set>
#include <thread>

#include "hansa/hansa.h"
#include "hansa/runtime/plain_evaluator.h"
#include "hansa/runtime/tree_reducer.h"
#include "hansa/runtime/waiting_sums.h"
#include "tests/support/census.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using ::testing::HasSubstr;

const Type kInt = DType::kInt32;

std::vector<std::string> ids(size_t count) {
  std::vector<std::string> names;
  for (size_t position = 0; position < count; ++position)
    names.push_back(fmt::format("c{}", position));
  return names;
}

Computation add(const Type& type) {
  return local_computation(Type::tuple({type, type}),
                           [](const Symbols& a, const Symbols& b) { return a + b; });
}

Traced fold_sum(const Traced& value, const Traced& zero) {
  const Type& type = zero.type();
  return federated_aggregate(value, zero, add(type), add(type),
                             federated_computation(type, [](const Traced& x) { return x; }));
}

Computation draw() {
  return local_computation([](const GraphBuilder& graph) {
    return random_uniform(shape_constant(graph, {}), DType::kFloat64);
  });
}

TEST(TreeReducer, BuildsOneTreeWhateverTheOrderOfArrival) {
  const auto merge = [](std::string& left, const std::string& right) {
    left = fmt::format("({} {})", left, right);
  };
  std::vector<size_t> order = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Random(seed).shuffle(std::span(order));
    internal::TreeReducer<std::string> tree(order.size());
    for (const size_t position : order) tree.add(position, 1, std::to_string(position), merge);
    EXPECT_EQ(tree.root(), "((((0 1) (2 3)) ((4 5) (6 7))) ((8 9) 10))");
  }
}

TEST(WaitingSums, ComeBackFromTheirFilesWhole) {
  const std::vector<Tensor> sum = {floats({2}, {1, 2}), Tensor::scalar<std::string>("stays"),
                                   floats({0}, {}), ints({1, 3}, {3, 4, 5})};
  const auto fetch = internal::put_in_file(sum);
  EXPECT_TRUE(sum[0].is_unique());
  EXPECT_TRUE(std::ranges::equal(fetch(), sum,
                                 [](const Tensor& a, const Tensor& b) { return identical(a, b); }));
}

TEST(Streaming, SumsHaveTheSameBitsAtAnyThreadCount) {
  const Type vector = Type::tensor(DType::kFloat32, {16});
  const Computation sums = federated_computation(at_clients(vector), [](const Traced& x) {
    return Traced::tuple({federated_sum(x), fold_sum(x, Tensor::zeros(DType::kFloat32, {16}))});
  });
  for (const size_t count : {1, 2, 37, 1000}) {
    const Value cohort = Value::clients(ids(count), [](size_t position) {
      Random random(position);
      return random_tensor(random, {16}, -1e3, 1e3);
    });
    const Value expected = Runtime({.threads = 1}).run(sums, cohort);
    for (const int threads : {2, 3, 7}) {
      const Value got = Runtime({.threads = threads}).run(sums, cohort);
      EXPECT_TRUE(identical(got[0].tensor(), expected[0].tensor()) &&
                  identical(got[1].tensor(), expected[1].tensor()))
          << count << " on " << threads;
    }
    EXPECT_TRUE(identical(evaluate_plainly(sums, cohort)[1].tensor(), expected[1].tensor()));
  }
}

TEST(Streaming, HoldsOneClientPerThread) {
  const Computation total =
      federated_computation(at_clients(Type::sequence(kInt)), [](const Traced& data) {
        const Traced sums = sequence_sum(data);
        return federated_sum(sums) + federated_max(sequence_reduce(data, 5, add(kInt)));
      });
  Census census;
  EXPECT_EQ(Runtime({.threads = 3})
                .run(total, census.cohort(500, Value::sequence({1}, kInt)))
                .item<int32_t>(),
            506);
  EXPECT_LE(census.most, 3);
  EXPECT_EQ(census.loads, 500);
  EXPECT_EQ(census.alive, 0);
}

TEST(Streaming, AnOrderedFoldHoldsABoundedWindow) {
  const Type data = Type::sequence(kInt);
  const Computation total = federated_computation(at_clients(data), [&](const Traced& sequences) {
    const Computation accumulate = federated_computation(
        Type::tuple({kInt, data}),
        [](const Traced& sum, const Traced& mine) { return sum + sequence_sum(mine); });
    return federated_aggregate(sequences, 0, accumulate, add(kInt),
                               federated_computation(kInt, [](const Traced& x) { return x; }));
  });
  Census census;
  EXPECT_EQ(Runtime({.threads = 3})
                .run(total, census.cohort(500, Value::sequence({1}, kInt)))
                .item<int32_t>(),
            500);
  EXPECT_LE(census.most, 6);
}

TEST(Streaming, ReportsTheFirstClientThatFails) {
  const Computation invert = local_computation(kInt, [](const Symbols& x) { return 1 / x; });
  const Value cohort =
      Value::clients(ids(300), [](size_t position) { return position % 100 == 41 ? 0 : 1; });
  for (const bool folds : {false, true}) {
    const Computation total = federated_computation(at_clients(kInt), [&](const Traced& x) {
      return folds ? fold_sum(federated_map(invert, x), 0)
                   : federated_sum(federated_map(invert, x));
    });
    Runtime runtime({.threads = 7});
    for (int attempt = 0; attempt < 5; ++attempt) {
      EXPECT_THAT(message_of<ExecutionError>([&] { runtime.run(total, cohort); }),
                  HasSubstr("client 'c41': node 'RealDiv'"));
    }
    EXPECT_EQ(runtime.run(total, Value::clients({1, 1})).item<int32_t>(), 2);
  }
}

TEST(Streaming, ReportsProgressUpToTheWholeCohort) {
  std::vector<size_t> seen;
  const CallOptions options{
      .on_progress = [&](size_t done, size_t total) { seen.push_back(done * 1000 / total); }};
  Runtime({.threads = 2})
      .run(federated_computation(at_clients(kInt), federated_sum),
           Value::clients(std::vector<Value>(100, 1)), options);
  ASSERT_GT(seen.size(), 2U);
  EXPECT_TRUE(std::ranges::is_sorted(seen));
  EXPECT_EQ(seen.back(), 1000U);
}

TEST(Streaming, ThreadsMayShareARuntime) {
  const Computation total = federated_computation(
      at_clients(kInt), [](const Traced& x) { return federated_sum(x) + fold_sum(x, 0); });
  Runtime runtime({.threads = 2});
  std::vector<std::jthread> callers;
  for (int32_t caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&, caller] {
      for (int count = 0; count < 20; ++count) {
        EXPECT_EQ(
            runtime.run(total, Value::clients(std::vector<Value>(50, caller))).item<int32_t>(),
            100 * caller);
      }
    });
  }
}

TEST(Streaming, ALongChainOfSequenceMapsDoesNotRecurse) {
  const Computation same = federated_computation(kInt, [](const Traced& x) { return x; });
  const Computation chain = federated_computation(Type::sequence(kInt), [&](Traced data) {
    for (int count = 0; count < 30'000; ++count) data = sequence_map(same, data);
    return data;
  });
  EXPECT_EQ(to_string(Runtime().run(chain, Value::sequence({1, 2}, kInt))), "[1,2]*");
}

TEST(RandomNumbers, DifferBySeedCallClientSiteAndStep) {
  const Computation one = draw();
  const Computation draws =
      federated_computation(at_clients(Type::sequence(kInt)), [&](const Traced& data) {
        const Traced steps =
            sequence_map(federated_computation(kInt, [&](const Traced&) { return one(); }), data);
        return federated_zip(
            Traced::tuple({federated_eval(one, kClients), federated_eval(one, kClients), steps}));
      });
  const Value cohort = Value::clients(std::vector(3, Value::sequence({1, 1}, kInt)));
  std::set<double> seen;
  for (const std::optional<uint64_t> seed : {std::optional<uint64_t>(1), {2}, {}, {}}) {
    Runtime runtime({.seed = seed});
    for (int call = 0; call < 2; ++call) {
      const Value result = runtime.run(draws, cohort);
      for (size_t position = 0; position < result.size(); ++position) {
        const Value client = result.client(position);
        for (const Value& number :
             {client[0], client[1], client[2].elements()[0], client[2].elements()[1]})
          seen.insert(number.item<double>());
      }
    }
  }
  EXPECT_EQ(seen.size(), 4U * 2 * 3 * 4);
  EXPECT_EQ(to_string(Runtime({.threads = 3, .seed = 9}).run(draws, cohort, {.call_number = 4})),
            to_string(evaluate_plainly(draws, cohort, {.call_number = 4}, 9)));
}

TEST(RandomNumbers, FollowAClientsIdAndNotItsPosition) {
  const Computation draws = federated_computation(
      at_clients(kInt), [](const Traced&) { return federated_eval(draw(), kClients); });
  const Value pair = Runtime({.seed = 1}).run(draws, Value::clients({0, 0}, {"ann", "bob"}));
  const Value alone = Runtime({.seed = 1}).run(draws, Value::clients({0}, {"bob"}));
  EXPECT_EQ(pair.client_ids(), (std::vector<std::string>{"ann", "bob"}));
  EXPECT_EQ(pair.client(1).item<double>(), alone.client(0).item<double>());
}

TEST(RandomNumbers, AreKeptForALaterStage) {
  const Computation gap = federated_computation([] {
    const Traced mine = federated_eval(draw(), kClients);
    const Computation below =
        local_computation(Type::tuple({DType::kFloat64, DType::kFloat64}),
                          [](const Symbols& x, const Symbols& top) { return top - x; });
    return federated_min(
        federated_map(below, Traced::tuple({mine, federated_broadcast(federated_max(mine))})));
  });
  EXPECT_EQ(Runtime().run(gap, {}, {.clients = 20}).item<double>(), 0);
}

TEST(RandomNumbers, WithASeedOfTheirOwnRestartOnEachCall) {
  const Computation seeded = local_computation([](const GraphBuilder& graph) {
    return graph.apply("RandomUniform", {shape_constant(graph, {3})},
                       {{"dtype", DType::kFloat32}, {"seed", 87654321}, {"seed2", 5}});
  });
  Runtime runtime;
  const Value first = runtime.run(seeded);
  EXPECT_TRUE(identical(runtime.run(seeded).tensor(), first.tensor()));
  EXPECT_NE(first.tensor().data<float>()[0], first.tensor().data<float>()[1]);
}

}  // namespace
}  // namespace hansa::test
