// What one pass over a dense layer's weights takes in, and that its results are the plain ones.
#include <algorithm>

#include "hansa/autodiff/gradients.h"
#include "hansa/backends/cpu/fusions.h"
#include "hansa/base/threads.h"
#include "hansa/ops/builtin.h"
#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"
#include "tests/support/graphs.h"
#include "tests/support/lowered.h"

namespace hansa::test {
namespace {

using Rule = std::function<std::vector<Symbol>(const Symbol& weights, const Symbol& gradient,
                                               const Symbol& slot, const Symbol& other_gradient)>;
using Activation = std::function<Symbol(const Symbol&)>;

constexpr int64_t kBatch = 7;

struct Step {
  /// Of the plan: the values with the weights' shape, and the outputs of its pass, if it has one.
  std::pair<int, size_t> planned() const {
    engine::Program program = lowered(build_subgraph(build(), inputs), builtin_ops());
    engine::optimize(program);
    std::pair<int, size_t> counts;
    for (const engine::Instruction& instruction : program.code) {
      for (const engine::Id id : instruction.outputs)
        counts.first += program.values[id].shape == inputs[1].shape() ? 1 : 0;
      if (instruction.is("_WeightPass")) counts.second = instruction.outputs.size();
    }
    run_all(build(), inputs);
    return counts;
  }

  BuildMany build() const {
    return [this](Inputs in) {
      const Symbol loss = reduce_sum(tanh(matmul(activation(in[0]), in[1])));
      const std::vector<Symbol> both = gradients(loss, std::span(in).first(2));
      std::vector<Symbol> results = rule(in[1], both[1], in[2], both[0]);
      results.push_back(both[0]);
      return results;
    };
  }

  Rule rule;
  Activation activation = [](const Symbol& x) { return relu(x); };
  std::vector<Tensor> inputs = layer(45, 101, -1);

  static std::vector<Tensor> layer(int64_t inputs, int64_t units, double lowest) {
    Random random(1);
    return {random_tensor(random, {kBatch, inputs}, lowest, 0.5),
            random_tensor(random, {inputs, units}, -0.1, 0.1),
            random_tensor(random, {inputs, units}, 0.5, 1)};
  }
};

const Rule kSgd = [](auto w, auto g, auto, auto) { return std::vector{w - 0.1 * g}; };
const Rule kMomentum = [](auto w, auto g, auto slot, auto) {
  const Symbol next = slot * 0.9 + (g + 0.01 * w);
  return std::vector{w - 0.1 * next, next};
};
const Rule kRmsProp = [](auto w, auto g, auto slot, auto) {
  const Symbol next = slot + (square(g) - slot) * 0.1;
  return std::vector{w - 0.1 * g / (sqrt(maximum(next, 0.6)) + 1e-3), next};
};

using Counts = std::pair<int, size_t>;

TEST(WeightPasses, StoreOnlyWhatTheOptimizerKeeps) {
  // With the second, hardly any input is zero.
  for (const double lowest : {-1.0, -0.01}) {
    const std::vector<Tensor> inputs = Step::layer(45, 101, lowest);
    EXPECT_EQ((Step{.rule = kSgd, .inputs = inputs}.planned()), Counts(1, 2));
    EXPECT_EQ((Step{.rule = kMomentum, .inputs = inputs}.planned()), Counts(2, 3));
    EXPECT_EQ((Step{.rule = kRmsProp, .inputs = inputs}.planned()), Counts(2, 3));
  }
}

TEST(WeightPasses, LeaveAnInputsGradientThatIsWantedAtItsZeros) {
  const Activation gated = [](const Symbol& x) {
    return x * relu(x + 0.5) - x * relu(x + 0.5) * 0.5;
  };
  EXPECT_EQ((Step{kSgd, gated}.planned()), Counts(1, 0));
  EXPECT_EQ((Step{kMomentum, gated}.planned()), Counts(2, 2));
}

TEST(WeightPasses, LeaveAnInputsGradientThatTheUpdateWaitsFor) {
  const Rule scaled = [](auto w, auto g, auto, auto other) {
    return std::vector{w - reduce_max(other) * g};
  };
  EXPECT_EQ(Step{scaled}.planned(), Counts(1, 0));
}

TEST(WeightPasses, LeaveAGradientThatIsReadTwice) {
  const Rule clipped = [](auto w, auto g, auto slot, auto) {
    return std::vector{w - (slot + g) / reduce_max(g)};
  };
  EXPECT_EQ(Step{clipped}.planned(), Counts(2, 0));
}

TEST(WeightPasses, HaveTheSameBitsOnAnyThreads) {
  for (const Rule& rule : {kSgd, kRmsProp}) {
    const Step step{.rule = rule, .inputs = Step::layer(701, 333, -1)};
    const auto results = [&](int threads) {
      std::vector<Tensor> made;
      ThreadPool(threads).run(
          1, [&] { made = run_subgraph(build_subgraph(step.build(), step.inputs), step.inputs); });
      return made;
    };
    EXPECT_TRUE(std::ranges::equal(results(1), results(3), identical));
  }
}

}  // namespace
}  // namespace hansa::test
