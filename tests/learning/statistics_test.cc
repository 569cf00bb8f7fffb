// Weights that a training step changes, and that no optimizer trains.
#include <limits>

#include "hansa/aggregators/presets.h"
#include "hansa/aggregators/robust_rules.h"
#include "hansa/privacy/aggregators.h"
#include "tests/learning/support.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using namespace learning;
using ::testing::HasSubstr;

/// `mean_model`, which also keeps its last batch's mean, the least number, and a count of steps.
Model observing_model() {
  const Model plain = mean_model();
  Model model = plain;
  const Type others = Type::structure({{"mean", DType::kFloat32},
                                       {"least", DType::kFloat32},
                                       {"steps", DType::kInt32},
                                       {"seen", DType::kBool},
                                       {"fixed", DType::kFloat32}});
  model.weights =
      Type::structure({{"trainable", plain.weights["trainable"]}, {"non_trainable", others}});
  model.weight_names = {"w", "norm.mean", "norm.least", "norm.steps", "norm.seen", "base.fixed"};
  model.initial_weights = [type = model.weights](const GraphBuilder& graph) {
    const Symbols all = leafwise::zeros(graph, type);
    const Symbol top = graph.constant(Tensor::scalar(std::numeric_limits<float>::infinity()));
    return leafwise::with_field(all, "non_trainable",
                                leafwise::with_field(all["non_trainable"], "least", top));
  };
  model.forward = [plain](const Symbols& weights, const Symbols& totals, const Symbols& batch,
                          bool training) {
    BatchOutput output = plain.forward(weights, totals, batch, training);
    const Symbols& old = weights["non_trainable"];
    output.non_trainable = {{"mean", reduce_mean(batch)},
                            {"least", minimum(old["least"], reduce_min(batch))},
                            {"steps", old["steps"] + 1},
                            {"seen", size_of(batch) > 0},
                            {"fixed", old["fixed"]}};
    return output;
  };
  return model;
}

Value one_round(const LearningProcess& process, const Value& clients) {
  Runtime runtime({.threads = 2});
  return runtime.run(process.next, Value::tuple({runtime.run(process.initialize), clients}));
}

Value statistics_after(const LearningProcess& process, const Value& clients) {
  return one_round(process, clients)["state"]["global_model_weights"]["non_trainable"];
}

TEST(Statistics, OfEveryDtypeBecomeTheWeightedMean) {
  const LearningProcess process = build_fed_avg(observing_model(), {});
  EXPECT_EQ(to_string(statistics_after(process, cohort({{{2}, {4}, {6}}, {{10}}, {{NAN}}, {}}))),
            "<mean=7,least=4,steps=2,seen=true,fixed=0>");
  EXPECT_EQ(to_string(statistics_after(process, cohort({{}}))),
            "<mean=0,least=inf,steps=0,seen=false,fixed=0>");
}

TEST(Statistics, AreOnlyWhatAStepChanges) {
  EXPECT_EQ(to_string(assign_roles(observing_model()).statistics.type()),
            "<float32,float32,int32,bool>");
  const RoleRule no_floats = [](const std::string& name, bool) {
    return name == "norm.mean" || name == "norm.least" ? Role::kFrozen : Role::kAveraged;
  };
  EXPECT_TRUE(assign_roles(observing_model(), no_floats).statistics.empty());
}

TEST(Statistics, WithstandAnAttackerIfTheUpdatesDo) {
  const Value clients = cohort({{{4}}, {{4}}, {{4}}, {{4}}, {{1e15}}});
  const auto mean_with = [&](const aggregators::Factory& aggregator) {
    return statistics_after(build_fed_avg(observing_model(), {.aggregator = aggregator}),
                            clients)["mean"]
        .item<float>();
  };
  EXPECT_FLOAT_EQ(mean_with(aggregators::mean()), 2e14);
  EXPECT_FLOAT_EQ(mean_with(aggregators::krum(1)), 4);
  EXPECT_FLOAT_EQ(mean_with(aggregators::robust_aggregator()), 3.2);
  EXPECT_FLOAT_EQ(mean_with(aggregators::secure_aggregator()), 3.2);
}

TEST(Statistics, CannotPassThePrivacyNoiseInAComposedProcess) {
  const Model model = observing_model();
  const auto compose = [&] {
    compose_learning_process(local_computation(model.initial_weights),
                             build_broadcast_process(model.weights), fed_avg_client_work(model, {}),
                             privacy::gaussian_fixed({}, 1).create(model.weights["trainable"]),
                             build_apply_optimizer_finalizer(sgd(), model.weights));
  };
  EXPECT_THAT(message_of(compose), HasSubstr("would bypass the privacy noise"));
}

TEST(RejectedClients, CountInNoMetric) {
  const Model model = mean_model();
  for (const LearningProcess& process : {build_fed_avg(model, {}), build_fed_prox(model, 1, {}),
                                         build_fed_sgd(model, {}), build_mime_lite(model, {})}) {
    EXPECT_EQ(to_string(one_round(process, cohort({{{4}}, {{NAN}}}))["metrics"]["client_work"]),
              "<train=<loss=8,examples=1>>");
  }
}

}  // namespace
}  // namespace hansa::test
