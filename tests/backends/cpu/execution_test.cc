// Plans, memory and errors.

#include "hansa/backends/cpu/arena_layout.h"
#include "hansa/engine/engine.h"
#include "hansa/ops/builtin.h"
#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using ::testing::HasSubstr;

std::vector<Tensor> call(const CallablePtr& callable, std::vector<Tensor> arguments) {
  std::vector<Tensor> results;
  Invocation invocation;
  callable->call(arguments, results, invocation);
  return results;
}

/// Square matrices from earlier ones, so that buffers are shared, viewed and reused in every way.
std::vector<Symbol> random_graph(Inputs in, uint64_t seed, int64_t size) {
  Random random(seed);
  std::vector<Symbol> made = in;
  const auto pick = [&] {
    return made[made.size() - 1 - random.below(random.below(2) == 0 ? 2 : made.size())];
  };
  const std::vector<std::function<Symbol(const Symbol&, const Symbol&)>> steps = {
      [](const Symbol& a, const Symbol& b) { return a * 0.5 + b * 0.5; },
      [](const Symbol& a, const Symbol& b) { return tanh(a - b); },
      [](const Symbol& a, const Symbol& b) { return a * b; },
      [](const Symbol& a, const Symbol&) { return -a; },
      [](const Symbol& a, const Symbol&) {
        return transpose(a, {1, 0});
      },
      [](const Symbol& a, const Symbol&) { return softmax(a); },
      [](const Symbol& a, const Symbol& b) { return a - reduce_mean(b, {0}); },
      [](const Symbol& a, const Symbol& b) {
        return maximum(a, reduce_mean(b, {0, 1}));
      },
      [&](const Symbol& a, const Symbol& b) { return pick() - 0.01 * matmul(a, b, true); },
      [&](const Symbol& a, const Symbol& b) {
        return relu(bias_add(matmul(a, b * 0.02), reduce_mean(a, {1})));
      },
      [&](const Symbol& a, const Symbol& b) {
        return reshape(sigmoid(reshape(a, {-1})) * reshape(b, {-1}), {size, size});
      },
      [&](const Symbol& a, const Symbol& b) {
        return where(reduce_all(is_finite(a), {0, 1}), a, b);
      },
      [&](const Symbol& a, const Symbol& b) {
        return a.graph().apply("AddN", {a, b, a}) * 0.3;
      },
      [&](const Symbol& a, const Symbol& b) {
        return a.graph().apply("IdentityN", {a, b});
      },
      // Sizes that are known only at run time put the rest on the dynamic path.
      [&](const Symbol& a, const Symbol& b) {
        return reshape(a, shape_of(a) * cast(reduce_all(is_finite(b), {0, 1}), DType::kInt32));
      },
  };
  for (int count = 0; count < 25; ++count) {
    const Symbol a = pick();
    const Symbol b = pick();
    made.push_back(steps[random.below(steps.size() - (seed % 4 == 0 ? 0 : 1))](a, b));
  }
  return {made.back(), pick(), pick(), pick()};
}

TEST(Engine, AgreesWithItsPlainModeOnRandomGraphs) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int64_t size = seed % 3 == 0 ? 29 : 4;
    const Tensor shared = random_tensor(random, {size, size});
    run_all([&](Inputs in) { return random_graph(in, seed, size); },
            {shared, random_tensor(random, {size, size}), shared});
  }
}

TEST(Engine, UpdatesAnArgumentInPlaceOnlyIfNothingElseHoldsIt) {
  const Tensor x = floats({1, 2}, {1, 2});
  const auto step = native_engine()->load(build_subgraph(
      [](Inputs in) { return std::vector{in[0] - 0.5 * matmul(in[1], in[1], true)}; },
      {floats({2, 2}, {0, 0, 0, 0}), x}));
  const Tensor kept = floats({2, 2}, {4, 4, 4, 4});
  std::vector<Tensor> arguments = {call(step, {kept, x})[0], x};
  EXPECT_EQ(to_string(kept), "[[4,4],[4,4]]");
  const void* place = arguments[0].raw();
  const Tensor second = call(step, std::move(arguments))[0];
  EXPECT_EQ(second.raw(), place);
  EXPECT_EQ(to_string(second), "[[3,2],[2,0]]");
}

TEST(Engine, ResultsOutliveLaterCalls) {
  const auto twice = native_engine()->load(build_subgraph(
      [](Inputs in) {
        return std::vector{reshape(in[0] * 2, {-1, 1})};
      },
      {floats({1}, {0})}, true));
  std::vector<Tensor> results;
  // More shapes than the plan cache holds, and then the first ones again.
  for (int count = 0; count < 400; ++count)
    results.push_back(call(twice, {Tensor::full(DType::kFloat32, {count % 200}, count)})[0]);
  for (int count = 0; count < 400; ++count) {
    ASSERT_TRUE(close(results[count], Tensor::full(DType::kFloat32, {count % 200, 1}, 2 * count)));
  }
}

TEST(Engine, NamesTheNodeThatFailsAndRecovers) {
  const auto divide =
      native_engine()->load(build_subgraph([](Inputs in) { return std::vector{in[0] / in[1]}; },
                                           {ints({1}, {0}), ints({1}, {0})}, true));
  EXPECT_THAT(message_of<ExecutionError>([&] {
                call(divide, {ints({1}, {6}), ints({1}, {0})});
              }),
              HasSubstr("node 'RealDiv' (RealDiv): integer division"));
  EXPECT_THAT(message_of<ExecutionError>([&] {
                call(divide, {ints({2}, {6, 6}), ints({3}, {1, 2, 3})});
              }),
              HasSubstr("(RealDiv): the shapes [2] and [3]"));
  EXPECT_THAT(message_of<ExecutionError>([&] {
                call(divide, {floats({1}, {6}), ints({1}, {2})});
              }),
              HasSubstr("argument 0 must be int32[?], got float32[1]"));
  EXPECT_EQ(to_string(call(divide, {ints({1}, {6}), ints({1}, {2})})[0]), "[3]");
}

TEST(Engine, ListsEveryMissingOpThatIsNeeded) {
  const Graph graph({{.name = "a", .op = "Zeta"},
                     {.name = "b", .op = "Alpha", .inputs = {{"a"}}},
                     {.name = "c", .op = "Unused"}});
  EXPECT_THAT(message_of([&] { native_engine()->load({.graph = graph, .outputs = {{"b"}}}); }),
              ::testing::EndsWith("lacks these ops: Alpha, Zeta"));
}

TEST(Engine, RefusesAPlaceholderThatIsNeededAndNotFed) {
  const GraphBuilder graph(builtin_ops());
  const Symbol x = graph.placeholder({DType::kFloat32}, "x");
  EXPECT_THAT(message_of([&] {
                native_engine()->load({.graph = graph.build(), .outputs = {x.endpoint()}});
              }),
              HasSubstr("node 'x' (Placeholder)"));
}

TEST(ArenaLayout, NeverOverlapsAndReusesWhatIsFreed) {
  Random random(5);
  engine::ArenaLayout arena;
  std::map<size_t, size_t> live;
  for (int count = 0; count < 5000; ++count) {
    if (live.size() == 8) {
      const auto victim = std::next(live.begin(), static_cast<int>(random.below(live.size())));
      arena.free(victim->first, victim->second);
      live.erase(victim);
    }
    const size_t bytes = random.below(1000);
    ASSERT_TRUE(live.emplace(arena.allocate(bytes), bytes).second);
    size_t end = 0;
    for (const auto& [offset, size] : live) {
      ASSERT_TRUE(offset >= end && offset % 64 == 0);
      end = offset + size;
    }
    ASSERT_LE(end, arena.size());
  }
  EXPECT_LT(arena.size(), 16 * 1024U);
}

}  // namespace
}  // namespace hansa::test
