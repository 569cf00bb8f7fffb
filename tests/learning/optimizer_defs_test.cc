#include "hansa/learning/optimizer_defs.h"

#include <gtest/gtest.h>

#include "hansa/runtime/runtime.h"

namespace hansa::learning {
namespace {

/// The state and the weights after one step.
Value stepped(const Optimizer& optimizer) {
  return Runtime({.threads = 1}).run(local_computation([&](const GraphBuilder& graph) {
    const Symbols weights = graph.constant(Tensor::vector<float>({1, -2}));
    const OptimizerStep step =
        optimizer.next(optimizer.initial_state(graph, weights.type()), weights, weights);
    return Symbols{{"state", step.state}, {"weights", step.weights}};
  }));
}

Optimizer by_default(const OptimizerDef& def) { return def.make(def.declaration.complete({})); }

TEST(OptimizerDefs, EachHasARateForSchedulesAndDescendsByDefault) {
  for (const OptimizerDef& def : optimizer_defs()) {
    SCOPED_TRACE(def.declaration.name);
    const declared::Parameter& rate = def.declaration.parameters.at(0);
    ASSERT_EQ(rate.name, "learning_rate");
    const Value step = stepped(by_default(def));
    EXPECT_FLOAT_EQ(step["state"]["learning_rate"].tensor().item<float>(),
                    std::get<double>(rate.fallback.value()));
    EXPECT_LT(step["weights"].tensor().values<float>()[0], 1);
    EXPECT_GT(step["weights"].tensor().values<float>()[1], -2);
  }
}

TEST(OptimizerDefs, TheFunctionsHaveTheDeclaredDefaults) {
  const std::map<std::string, Optimizer> functions = {
      {"sgd", sgd()},   {"adam", adam()},       {"adamw", adamw()},
      {"yogi", yogi()}, {"adagrad", adagrad()}, {"rmsprop", rmsprop()}};
  for (const auto& [name, optimizer] : functions) {
    const OptimizerDef& def = declared::named(optimizer_defs(), name, "optimizer");
    EXPECT_EQ(to_string(stepped(by_default(def))), to_string(stepped(optimizer))) << name;
  }
}

}  // namespace
}  // namespace hansa::learning
