#include "hansa/learning/constraints.h"

#include <gmock/gmock.h>

#include "hansa/learning/algorithms.h"
#include "hansa/learning/model_parts.h"
#include "tests/learning/support.h"
#include "tests/support/messages.h"

namespace hansa::learning {
namespace {

using test::cohort;
using test::message_of;
using test::weight;
using testing::HasSubstr;

Model at_most_one(bool bias = false) {
  Model model = test::mean_model(bias);
  model.constraints["w"] = [](const Symbol& w) { return minimum(w, scalar_like(w, 1)); };
  return model;
}

Value one_round(const LearningProcess& process, const Value& data) {
  Runtime runtime;
  return runtime.run(process.next, Value::tuple({runtime.run(process.initialize), data}))["state"];
}

TEST(ConstraintsTest, HoldAfterEachOfAClientsSteps) {
  // 0 goes to 4, which is cut to 1, and then halfway to 0.
  const Value data = cohort({{{8}, {0}}});
  EXPECT_EQ(weight(one_round(build_weighted_fed_avg(at_most_one(), sgd(0.5)), data)), 0.5);
}

TEST(ConstraintsTest, HoldAfterTheServersStepAndOnlyForTheirWeight) {
  const Value state =
      one_round(build_weighted_fed_avg(at_most_one(true), sgd(0.5), sgd(8)), cohort({{{1}}}));
  EXPECT_EQ(weight(state), 1);
  EXPECT_EQ(weight(state, "b"), 4);
}

TEST(ConstraintsTest, AnUnreachedWeightIsPutBackEvenOutsideItsConstraint) {
  Model model = at_most_one(true);
  model.constraints["b"] = [](const Symbol& b) { return maximum(b, scalar_like(b, 7)); };
  model.unreached = [] { return std::set<std::string>{"b"}; };
  const Value data = cohort({{{1}, {1}}});
  // Had the client's first step moved b, its second would have left w at 0.5.
  const Value state = one_round(build_weighted_fed_avg(model, sgd(0.5)), data);
  EXPECT_EQ(weight(state), 0.75);
  EXPECT_EQ(weight(state, "b"), 0);
  EXPECT_EQ(weight(one_round(build_fed_sgd(model, {}), data), "b"), 0);

  model.unreached = [] { return std::set<std::string>{"w", "b"}; };
  EXPECT_THAT(message_of([&] { build_fed_sgd(model, {}); }), HasSubstr("nothing to train"));
}

TEST(ConstraintsTest, OneThatFitsNoWeightIsRefused) {
  const Model model = at_most_one();
  ModelParts parts = take_apart(model);
  parts.constraints.emplace("x", parts.constraints.at("w"));
  EXPECT_THAT(message_of([&] { assemble_model(parts); }), HasSubstr("not a trainable weight"));
  parts.constraints = {{"w", parts.finalize}};
  EXPECT_THAT(message_of<TypeError>([&] { assemble_model(parts); }),
              HasSubstr("must take and give float32"));
}

TEST(ConstraintsTest, AStepStartsFromTheWeightsThatTheForwardPassLeft) {
  Model model = test::mean_model();
  model.forward = [inner = model.forward](const Symbols& weights, const Symbols& totals,
                                          const Symbols& batch, bool training) {
    BatchOutput output = inner(weights, totals, batch, training);
    output.trainable = Symbols{{"w", weights["trainable"]["w"] + 10}};
    return output;
  };
  const Model copy = assemble_model(take_apart(model));
  EXPECT_EQ(weight(one_round(build_weighted_fed_avg(copy, sgd(0.5)), cohort({{{2}}}))), 11);
  EXPECT_THAT(message_of([&] { build_fed_sgd(copy, {}); }), HasSubstr("use fed_avg"));
}

}  // namespace
}  // namespace hansa::learning
