// Gradients through loops, branches and calls.
#include "hansa/graph/outline.h"
#include "hansa/ops/builtin.h"
#include "hansa/ops/control_flow.h"
#include "tests/autodiff/support.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using ::testing::HasSubstr;
using Symbols = std::vector<Symbol>;
using enum DType;

Tensor any(const Shape& shape, uint64_t seed = 1) {
  Random random(seed);
  return random_tensor(random, shape, -1, 1, kFloat64);
}

/// The state starts with a counter, which `step` need not change.
Symbols repeat(int count, Symbols state, const std::function<void(Symbols&)>& step) {
  state.insert(state.begin(), integer(state[0], 0));
  return loop(
      state[0].graph(), state, [&](Inputs now) { return Symbols{now[0] < count}; },
      [&](Symbols now) {
        step(now);
        now[0] = now[0] + 1;
        return now;
      });
}

Attrs rows_like(const Shape& shape) {
  return {{"output_types", std::vector{kFloat64}}, {"output_shapes", std::vector{shape}}};
}

/// Of two rows with two numbers each, though the last may be shorter.
Symbol batches(const Symbol& rows, bool shuffles = false) {
  const GraphBuilder& graph = rows.graph();
  const auto count = [&](int64_t value) { return graph.constant(Tensor::scalar(value)); };
  Symbol data =
      graph.apply("TensorSliceDataset", {rows}, {{"output_shapes", std::vector{Shape{2}}}});
  if (shuffles)
    data = graph.apply("ShuffleDataset", {data, count(9), count(0), count(0)}, rows_like({2}));
  return graph.apply("BatchDataset", {data, count(2)}, rows_like({kUnknown, 2}));
}

Symbol fold(const Symbol& data, const Symbol& zero,
            const std::function<Symbol(const Symbol& state, const Symbol& batch)>& step) {
  const GraphBuilder& graph = data.graph();
  const size_t first = graph.size();
  const Symbols arguments = {graph.placeholder(zero.info().spec()),
                             graph.placeholder({kFloat64, {kUnknown, 2}})};
  return reduce_dataset(data, {zero}, first, arguments, {step(arguments[0], arguments[1])})[0];
}

Symbols call(const std::string& op, Inputs arguments, const Body& body) {
  const GraphBuilder& graph = arguments[0].graph();
  Symbols results;
  const FunctionRef function = closed_function(graph, specs_of(arguments), body, results);
  if (op.empty()) return graph.call(function.name, arguments);
  return outputs_of(graph,
                    graph.add(op, arguments, {{"f", function}, {"Tout", dtypes_of(results)}}));
}

Symbol noise(const Symbol& like) { return 0.5 + random_uniform(shape_of(like), kFloat64); }

TEST(LoopGradients, OfAStateWithPartsThatChangeStayAndAreOverwritten) {
  for (const int steps : {0, 1, 3}) {
    const auto build = [&](Inputs in) {
      const Symbols last =
          repeat(steps, {in[0], in[1], in[0], zeros_like(in[0]), in[1]}, [](Symbols& now) {
            now[3] = square(now[4]);
            now[4] = now[1];
            now[1] = tanh(now[1] * now[2]);
            // It has no gradient, and none flows.
            now[5] = now[0].graph().apply("Lgamma", {now[1]});
          });
      return last[3] + last[2];
    };
    expect_two_orders(build, {any({2}), any({2}, 2)});
  }
}

TEST(LoopGradients, OfNestedLoopsThatReadAndWriteLists) {
  const Attrs items = {{"element_dtype", kFloat64}};
  const auto build = [&](Inputs in) {
    const GraphBuilder& graph = in[0].graph();
    const Symbol shape = shape_of(in[1]);
    const Symbols first = {in[1], graph.apply("TensorListFromTensor", {in[0], shape}),
                           graph.apply("TensorListReserve", {shape, integer(shape, 3)}, items)};
    const Symbols last = repeat(3, first, [&](Symbols& now) {
      const Symbol item =
          graph.apply("TensorListGetItem", {now[2], now[0], shape_of(now[1])}, items);
      now[1] = repeat(2, {now[1], item}, [](Symbols& own) { own[1] = tanh(own[1] + own[2]); })[1];
      now[3] = graph.apply("TensorListSetItem", {now[3], now[0], now[1]});
    });
    return graph.apply("TensorListStack", {last[3], shape}, items);
  };
  expect_two_orders(build, {any({3, 2}), any({2}, 2)});
}

TEST(LoopGradients, OfTrainingOnBatchesOfSeveralSizes) {
  const auto trained = [](Inputs in) {
    const Symbol data = batches(in[0].graph().constant(any({5, 2}, 3)));
    return fold(data, in[0], [&](const Symbol& weights, const Symbol& batch) {
      const Symbol loss = reduce_mean(square(tanh(matmul(batch, weights))));
      return weights - in[1] * gradients(loss, {&weights, 1})[0];
    });
  };
  expect_two_orders(trained, {any({2, 2}), any({}, 2)});
}

TEST(LoopGradients, OfBranchesAndCallsInALoop) {
  for (const std::string op : {"", "PartitionedCall", "StatefulPartitionedCall"}) {
    const Body product = [&](Inputs in) {
      return call(op, in, [](Inputs own) { return Symbols{tanh(own[0] * own[1])}; });
    };
    const Body first_alone = [](Inputs in) { return Symbols{square(in[0])}; };
    const auto build = [&](Inputs in) {
      return repeat(3, in, [&](Symbols& now) {
        now[1] = branch(now[0], {now[1], now[2]}, {product, first_alone, product})[0];
      })[1];
    };
    expect_two_orders(build, {any({2}), any({2}, 2)});
  }
}

TEST(LoopGradients, OfAnIfAndOfTheStatelessForms) {
  for (const std::string prefix : {"", "Stateless"}) {
    const auto build = [&](Inputs in) {
      const GraphBuilder& graph = in[0].graph();
      Symbols results;
      const auto function = [&](const Body& body) {
        return closed_function(graph, specs_of(in), body, results);
      };
      const FunctionRef up = function([](Inputs x) { return Symbols{exp(x[0])}; });
      const FunctionRef down = function([](Inputs x) { return Symbols{tanh(x[0])}; });
      const FunctionRef small = function([](Inputs x) { return Symbols{x[0] < 9}; });
      const Attr types = std::vector{kFloat64};
      Symbol y = graph.apply(prefix + "If", {in[0] > 0, in[0]},
                             {{"then_branch", up}, {"else_branch", down}, {"Tout", types}});
      y = graph.apply(prefix + "While", {y},
                      {{"cond", small},
                       {"body", function([](Inputs x) { return Symbols{square(x[0]) + 2}; })}});
      return graph.apply(prefix + "Case", {integer(y, 7), y / 20},
                         {{"branches", AttrList{.functions = {up, down}}}, {"Tout", types}});
    };
    for (const double start : {-0.5, 0.3}) expect_two_orders(build, {Tensor::scalar(start)});
  }
}

// A result that is a multiple of x equals x times its gradient only if both saw the same draws.
TEST(LoopGradients, SeeTheDrawsAndTheOrderOfTheForwardPass) {
  const Body noisy = [](Inputs in) { return Symbols{in[0] * noise(in[0])}; };
  const Body nested = [&](Inputs in) {
    return Symbols{repeat(3, in, [&](Symbols& now) {
      const Body called = [&](Inputs own) { return call("StatefulPartitionedCall", own, noisy); };
      now[1] = branch(now[0], {now[1]}, {noisy, std::identity(), called})[0];
    })[1]};
  };
  const BuildMany build = [&](Inputs in) {
    const Symbol data = batches(in[0].graph().constant(any({9, 2}, 3)), true);
    const Symbol y = fold(data, in[0], [&](const Symbol& state, const Symbol& batch) {
      return nested({state * (2 + reduce_max(batch, {0}))})[0];
    });
    const Symbol slope = gradients(y, in)[0];
    const Symbol curvature = gradients(gradients(square(y), in)[0], in)[0];
    return Symbols{y, in[0] * slope, curvature, 2 * square(slope)};
  };
  const std::vector<Tensor> inputs = {any({2})};
  for (const bool optimize : {true, false}) {
    const std::vector<Tensor> found = run_subgraph(build_subgraph(build, inputs), inputs, optimize);
    EXPECT_FALSE(close(found[0], inputs[0]));
    EXPECT_TRUE(close(found[1], found[0], 1e-12));
    EXPECT_TRUE(close(found[2], found[3], 1e-12));
  }
}

TEST(LoopGradients, RefuseWhatTheyCannotFollow) {
  const GraphBuilder graph(builtin_ops());
  const Symbols x = {graph.placeholder({kFloat64, {4, 2}})};
  const auto sum = [](const Symbol& state, const Symbol& batch) {
    return state + reduce_sum(batch);
  };
  EXPECT_THAT(message_of([&] { gradients(fold(batches(x[0]), scalar_like(x[0], 0), sum), x); }),
              HasSubstr("(ReduceDataset): its dataset depends on what is differentiated"));
  const auto step = [&](Symbols& now) { now[1] = graph.apply("Lgamma", {now[1]}); };
  EXPECT_THAT(message_of([&] { gradients(repeat(2, x, step)[1], x); }),
              ::testing::ContainsRegex(
                  R"(\(While\): function 'step_[0-9]+': .*\(Lgamma\): this op has no gradient)"));
}

}  // namespace
}  // namespace hansa::test
