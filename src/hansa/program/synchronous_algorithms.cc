#include "hansa/program/synchronous_algorithms.h"

#include <algorithm>
#include <cmath>

#include "hansa/base/random.h"
#include "hansa/language/federated.h"
#include "hansa/learning/algorithms.h"
#include "hansa/learning/client_work.h"
#include "hansa/learning/evaluation.h"
#include "hansa/local/leafwise.h"
#include "hansa/program/model_algorithm.h"
#include "hansa/program/running_process.h"
#include "hansa/program/sampling.h"

namespace hansa::program {
namespace {

using learning::ClientWorkProcess;
using WorkMaker = std::function<ClientWorkProcess(const Setup&, const learning::Model&)>;

/// `honest`, where a client's data is `<batches,float32>`, and its update is multiplied by that.
ClientWorkProcess with_scaled_updates(const ClientWorkProcess& honest) {
  std::vector<Field> parameter = honest.next.type().parameter()->fields();
  parameter[2].type = at_clients(Type::tuple({parameter[2].type.member(), DType::kFloat32}));
  const auto next = [&](const Traced& argument) {
    std::vector<Traced> inputs = {argument[0], argument[1], argument[2][0]};
    if (honest.initial_client_state) inputs.push_back(argument[3]);
    const Traced output = honest.next.call(inputs);
    std::vector<NamedTraced> fields;
    for (const Field& field : output.type().fields())
      fields.push_back({field.name, output[field.name]});
    fields[1].value =
        learning::internal::compute({output["result"], argument[2][1]}, [](const Symbols& in) {
          return leafwise::with_field(in[0], "update", leafwise::scale(in[0]["update"], in[1]));
        });
    return Traced::structure(fields);
  };
  ClientWorkProcess scaled = honest;
  scaled.next = federated_computation(Type::structure(parameter), next);
  return scaled;
}

learning::LearningProcess compose(const Setup& setup, const ClientWorkProcess& work) {
  return learning::compose_training(
      *setup.model, setup.experiment.attack ? with_scaled_updates(work) : work, setup.options);
}

class Synchronous : public ModelAlgorithm {
 public:
  Synchronous(const Setup& setup, const WorkMaker& make_work)
      : ModelAlgorithm(setup), process_(setup, compose(setup, make_work(setup, model_))) {
    if (const std::optional<Attack>& attack = setup.experiment.attack) {
      const size_t population = setup.data.train->size();
      attackers_ = sample_cohort(population,
                                 std::llround(attack->fraction * static_cast<double>(population)),
                                 derive_key(setup.experiment.seed, "attack"), 0);
    }
  }

  RoundResult train(int64_t round, const CallOptions& call) override {
    const Cohort cohort = setup_.draw(round);
    return process_.next(client_data(cohort.clients, round), cohort.metrics, call);
  }

  Value state() const override { return process_.state(); }
  void restore(const Value& state) override { process_.restore(state); }
  ClientStateStore* client_states() override { return process_.client_states(); }

 private:
  Value model_weights() const override { return process_.weights(); }
  void set_model_weights(const Value& weights) override { process_.set_weights(weights); }

  Value client_data(const std::vector<size_t>& cohort, int64_t round) const {
    Value batches = setup_.batches(cohort, round);
    if (!setup_.experiment.attack) return batches;
    return Value::clients(
        batches.client_ids(),
        [=, this](size_t position) {
          const bool attacks = std::ranges::binary_search(attackers_, cohort[position]);
          return Value::tuple({batches.client(position),
                               static_cast<float>(attacks ? setup_.experiment.attack->scale : 1)});
        },
        batches.client_costs());
  }

  RunningProcess process_;
  /// In increasing order.
  std::vector<size_t> attackers_;
};

class OnlyEvaluation : public ModelAlgorithm {
 public:
  explicit OnlyEvaluation(const Setup& setup)
      : ModelAlgorithm(setup),
        evaluation_(learning::build_evaluation(measured_)),
        weights_(setup.runtime.run(local_computation(model_.initial_weights), std::nullopt,
                                   {.call_number = 0})) {}

  RoundResult train(int64_t round, const CallOptions& call) override {
    const Cohort cohort = setup_.draw(round);
    const Value metrics = setup_.runtime.run(
        evaluation_, Value::tuple({weights_, setup_.batches(cohort.clients, round)}), call);
    RoundResult result{.empty = number_of(metrics["examples"]) == 0};
    result.metrics.append(means_of(metrics), "train_");
    result.metrics.append(cohort.metrics);
    result.metrics.entries.push_back({"examples", number_of(metrics["examples"])});
    return result;
  }

  Value state() const override { return weights_; }
  void restore(const Value& state) override { weights_ = state; }

 private:
  Value model_weights() const override { return weights_; }
  void set_model_weights(const Value& weights) override { weights_ = weights; }

  const Computation evaluation_;
  Value weights_;
};

AlgorithmMaker synchronous(const WorkMaker& make_work) {
  return [=](const Setup& setup) { return std::make_unique<Synchronous>(setup, make_work); };
}

}  // namespace

AlgorithmMaker read_fed_avg(const Setting& /*train*/) {
  return synchronous([](const Setup& setup, const learning::Model& model) {
    return fed_avg_client_work(model, setup.options);
  });
}

AlgorithmMaker read_fed_prox(const Setting& train) {
  const Setting setting = train.get("proximal_strength", 0.01);
  const double strength = setting.number();
  if (strength < 0) setting.fail(fmt::format("expected at least 0, got {}", strength));
  return synchronous([=](const Setup& setup, const learning::Model& model) {
    return fed_prox_client_work(model, strength, setup.options);
  });
}

AlgorithmMaker read_fed_sgd(const Setting& /*train*/) {
  return synchronous([](const Setup& setup, const learning::Model& model) {
    return fed_sgd_client_work(model, setup.options);
  });
}

AlgorithmMaker read_mime_lite(const Setting& /*train*/) {
  return synchronous([](const Setup& setup, const learning::Model& model) {
    return mime_lite_client_work(model, setup.options);
  });
}

AlgorithmMaker read_scaffold(const Setting& /*train*/) {
  return synchronous([](const Setup& setup, const learning::Model& model) {
    return scaffold_client_work(model, static_cast<int64_t>(setup.data.train->size()),
                                setup.options);
  });
}

AlgorithmMaker read_fed_eval(const Setting& /*train*/) {
  return [](const Setup& setup) { return std::make_unique<OnlyEvaluation>(setup); };
}

}  // namespace hansa::program
