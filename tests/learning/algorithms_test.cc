// The algorithms beyond FedAvg, the roles of tensors, and the composition of processes.
#include <cmath>

#include "tests/learning/support.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using namespace learning;
using ::testing::HasSubstr;

/// Runs rounds on one cohort, and hands each client its state back.
class Rounds {
 public:
  Rounds(LearningProcess process, Value clients)
      : process_(std::move(process)),
        clients_(std::move(clients)),
        state(runtime.run(process_.initialize)) {
    if (!process_.initial_client_state) return;
    memory =
        Value::clients(std::vector(clients_.size(), runtime.run(*process_.initial_client_state)));
  }

  Value next() {
    std::vector<Value> arguments = {state, clients_};
    if (memory) arguments.push_back(*memory);
    Value output = runtime.run(process_.next, Value::tuple(arguments));
    state = output["state"];
    if (memory) memory = output["client_state"];
    return output;
  }

  float weight_after(int rounds) {
    for (int round = 0; round < rounds; ++round) next();
    return weight(state);
  }

 private:
  LearningProcess process_;
  Value clients_;

 public:
  Runtime runtime{{.threads = 2}};
  Value state;
  std::optional<Value> memory;
};

const Value kTwoClients = cohort({{{1, 3}, {8}}, {{-2}}});

TEST(FedAvg, CanWeighClientsAlike) {
  TrainingOptions options{.client_optimizer = sgd(0.5), .weighting = ClientWeighting::kUniform};
  EXPECT_EQ(Rounds(build_fed_avg(mean_model(), options), kTwoClients).weight_after(1), 1.75);
  options.aggregator = aggregators::unweighted_mean();
  EXPECT_EQ(Rounds(build_fed_avg(mean_model(), options), kTwoClients).weight_after(1), 1.75);
  options.weighting = ClientWeighting::kExamples;
  EXPECT_THROW(build_fed_avg(mean_model(), options), TypeError);
}

TEST(FedAvg, FollowsBothSchedules) {
  Rounds rounds(build_fed_avg(mean_model(), {.server_optimizer = with_schedule(
                                                 sgd(), with_warmup(constant_rate(1), 2)),
                                             .client_learning_rate = exponential_decay(0.5, 0.5)}),
                cohort({{{8}}}));
  EXPECT_EQ(rounds.weight_after(1), 8 * 0.5 * 0.5);
  EXPECT_EQ(rounds.next()["metrics"]["client_work"]["client_learning_rate"].item<float>(), 0.25);
  EXPECT_EQ(weight(rounds.state), 2 + 6 * 0.25);
}

TEST(Schedules, FollowTheirFormulas) {
  const auto at = [](const Schedule& schedule, int32_t round) {
    return run([&](Inputs in) { return schedule(in[0]); }, {Tensor::scalar(round)}).item<float>();
  };
  EXPECT_FLOAT_EQ(at(exponential_decay(2, 0.1, 3), 5), 0.2F);
  EXPECT_FLOAT_EQ(at(cosine_decay(2, 10, 0.2), 5), 1.2F);
  EXPECT_FLOAT_EQ(at(cosine_decay(2, 10, 0.2), 50), 0.4F);
  EXPECT_FLOAT_EQ(at(inverse_sqrt_decay(2, 2), 6), 1);
  EXPECT_THROW(exponential_decay(1, 2), ValueError);
  EXPECT_THROW(with_warmup(constant_rate(1), 0), ValueError);
}

TEST(FedProx, PullsTowardsTheServersWeights) {
  const auto after = [](double strength) {
    return Rounds(build_fed_prox(mean_model(), strength, {.client_optimizer = sgd(0.5)}),
                  kTwoClients)
        .weight_after(1);
  };
  // The first client goes 0, 1, and then by half of (8 - 1) - strength * 1.
  EXPECT_EQ(after(2), (3 * 3.5 - 1) / 4);
  EXPECT_EQ(after(0),
            Rounds(build_weighted_fed_avg(mean_model(), sgd(0.5)), kTwoClients).weight_after(1));
  EXPECT_THROW(after(-1), ValueError);
}

TEST(FedSgd, IsGradientDescentOnAllExamples) {
  Rounds rounds(build_fed_sgd(mean_model(), {.server_optimizer = sgd(0.5)}),
                cohort({{{1, 3}, {8}}, {}, {{-2}}}));
  EXPECT_FLOAT_EQ(rounds.weight_after(1), 0.5 * 2.5);
  EXPECT_FLOAT_EQ(rounds.weight_after(1), 0.75 * 2.5);
}

TEST(MimeLite, StepsWithTheServersMomentum) {
  Rounds rounds(build_mime_lite(mean_model(), {.client_optimizer = sgd(0.5, 0.5)}),
                cohort({{{4}, {4}}}));
  // The momentum is zero throughout the first round, and then its full gradient, -4.
  EXPECT_EQ(rounds.weight_after(1), 3);
  const double first = 3 - 0.5 * (-2 + (3 - 4));
  EXPECT_EQ(rounds.weight_after(1), first - 0.5 * (-2 + (first - 4)));
}

TEST(Scaffold, RemovesTheDriftThatFedAvgHas) {
  // Clients count alike, so the optimum is 1; but the first takes more steps.
  const Value clients = cohort({
      {{4}, {4}, {4}, {4}},
      {{-2}},
  });
  const TrainingOptions options{.client_optimizer = sgd(0.2),
                                .weighting = ClientWeighting::kUniform};
  Rounds rounds(build_scaffold(mean_model(), 2, options), clients);
  rounds.next();
  EXPECT_FLOAT_EQ(rounds.memory->client(1)["w"].item<float>(), 2);
  const float first = -4 * (1 + 0.8F + 0.64F + 0.512F) / 4;
  EXPECT_FLOAT_EQ(rounds.state["client_work"]["control"]["w"].item<float>(), (first + 2) / 2);
  EXPECT_NEAR(rounds.weight_after(60), 1, 1e-4);
  EXPECT_GT(Rounds(build_fed_avg(mean_model(), options), clients).weight_after(60), 2);
}

TEST(Algorithms, SurviveDegenerateRounds) {
  const TrainingOptions options{.client_optimizer = adam(), .server_optimizer = yogi()};
  const Model model = mean_model();
  for (const LearningProcess& process :
       {build_fed_prox(model, 1, options), build_fed_sgd(model, options),
        build_mime_lite(model, options), build_scaffold(model, 5, options)}) {
    for (const Value& clients : {cohort({}), cohort({{}, {}}), cohort({{{std::nanf("")}}})}) {
      Rounds rounds(process, clients);
      const std::string before = to_string(rounds.state);
      EXPECT_EQ(rounds.next()["metrics"]["finalizer"]["update_non_finite"].item<int32_t>(), 1);
      EXPECT_EQ(to_string(rounds.state), before);
      if (rounds.memory) {
        EXPECT_THAT(to_string(*rounds.memory), ::testing::Not(HasSubstr("nan")));
      }
    }
  }
}

RoleRule bias_is(Role role) {
  return [role](const std::string& name, bool) { return name == "b" ? role : Role::kAveraged; };
}

TEST(Roles, AFrozenTensorNeverChanges) {
  Rounds rounds(build_fed_avg(mean_model(true),
                              {.client_optimizer = sgd(0.5), .roles = bias_is(Role::kFrozen)}),
                kTwoClients);
  EXPECT_EQ(rounds.weight_after(1), (3 * 4.5F - 1) / 4);
  EXPECT_EQ(weight(rounds.state, "b"), 0);
}

TEST(Roles, ALocalTensorStaysWithItsClient) {
  const Value clients = cohort({{{4}}, {{-8}}});
  Rounds rounds(build_fed_avg(mean_model(true), {.client_optimizer = sgd(0.25),
                                                 .roles = bias_is(Role::kLocal),
                                                 .report = ClientReport::kMetrics}),
                clients);
  EXPECT_EQ(to_string(rounds.next()["clients"]),
            "{<rejected=false,metrics=<loss=8,examples=1>>,"
            "<rejected=false,metrics=<loss=32,examples=1>>}");
  EXPECT_EQ(to_string(*rounds.memory), "{<trained=true,weights=<1>>,<trained=true,weights=<-2>>}");
  EXPECT_EQ(rounds.weight_after(1), -0.5 + 0.25 * (3.5 - 5.5) / 2);
  EXPECT_EQ(weight(rounds.state, "b"), 0);

  rounds.weight_after(80);
  const Value metrics = rounds.runtime.run(
      build_evaluation(mean_model(true), {.per_client = true, .roles = bias_is(Role::kLocal)}),
      Value::tuple({rounds.state["global_model_weights"], clients, *rounds.memory}));
  EXPECT_LT(metrics["clients"].client(1)["loss"].item<float>(), 1e-6);
}

TEST(Roles, AreRefusedWhereTheyCannotWork) {
  const RoleRule frozen = [](const std::string&, bool) { return Role::kFrozen; };
  EXPECT_THAT(message_of([&] { build_fed_avg(mean_model(), {.roles = frozen}); }),
              HasSubstr("nothing to train"));
  EXPECT_THAT(message_of([] { build_fed_sgd(mean_model(true), {.roles = bias_is(Role::kLocal)}); }),
              HasSubstr("cannot keep tensors local"));
}

TEST(PrivateAggregators, LetNothingBypassTheirNoise) {
  TrainingOptions options;
  options.aggregator.is_private = true;
  const Model normed = sequential_classifier({1}, {batch_norm(), dense(2)});
  EXPECT_THAT(message_of([&] { build_fed_avg(normed, options); }), HasSubstr("bypass"));
  EXPECT_THAT(message_of([&] { build_scaffold(mean_model(), 2, options); }), HasSubstr("bypass"));
  EXPECT_THAT(message_of([&] { build_mime_lite(mean_model(), options); }), HasSubstr("bypass"));
}

TEST(LearningProcess, HasTheTypesOfTff) {
  const LearningProcess process = build_weighted_fed_avg(mean_model(), sgd(0.1, 0.9));
  EXPECT_EQ(to_string(process.state_type()),
            "<global_model_weights=<trainable=<w=float32>,non_trainable=<>>,distributor=<>,"
            "client_work=<learning_rate=float32,momentum=float32>,"
            "aggregator=<value_sum_process=<>,weight_sum_process=<>>,"
            "finalizer=<learning_rate=float32>>@SERVER");
  EXPECT_EQ(
      to_string(process.next.type().result()["metrics"]),
      "<distributor=<>,client_work=<train=<loss=float32,examples=int32>>,"
      "aggregator=<mean_value=<>,mean_weight=<>>,finalizer=<update_non_finite=int32>>@SERVER");
}

TEST(LearningProcess, LetsWeightsAndHparamsBeSet) {
  const LearningProcess process = build_weighted_fed_avg(mean_model(), sgd(0.1));
  Rounds rounds(process, cohort({{{10}}}));
  const auto set = [&](const Computation& setter, const char* json) {
    const Value value = value_from_json(json, (*setter.type().parameter())[1]);
    rounds.state = rounds.runtime.run(setter, Value::tuple({rounds.state, value}));
  };
  set(process.set_model_weights, "[[2],[]]");
  set(process.hparams.set, "[[0.5],[0.25]]");
  EXPECT_EQ(to_string(rounds.runtime.run(process.hparams.get, rounds.state)),
            "<client_work=<learning_rate=0.5>,finalizer=<learning_rate=0.25>>");
  EXPECT_EQ(rounds.weight_after(1), 2 + 8 * 0.5 * 0.25);
}

TEST(LearningProcess, NamesThePartThatDoesNotFit) {
  const Model model = mean_model();
  const auto compose = [&] {
    compose_learning_process(local_computation(model.initial_weights),
                             build_broadcast_process(model.weights), fed_avg_client_work(model, {}),
                             aggregators::sum().create(DType::kInt32),
                             build_apply_optimizer_finalizer(sgd(), model.weights));
  };
  EXPECT_THAT(message_of<TypeError>(compose), ::testing::StartsWith("aggregator: "));
  const DistributionProcess broadcast = build_broadcast_process(model.weights);
  EXPECT_THROW(FinalizerProcess(broadcast.initialize, broadcast.next), TemplateError);
  EXPECT_THROW(ClientWorkProcess(broadcast.initialize, broadcast.next), TemplateError);
}

TEST(FedEval, ReportsThisRoundAndAllRounds) {
  Rounds rounds(build_fed_eval(mean_model()), cohort({{{2}}, {{4}}}));
  rounds.next();
  EXPECT_EQ(to_string(rounds.next()["metrics"]["client_work"]),
            "<eval=<current_round_metrics=<loss=5,examples=2>,"
            "total_rounds_metrics=<loss=5,examples=4>>>");
}

}  // namespace
}  // namespace hansa::test
