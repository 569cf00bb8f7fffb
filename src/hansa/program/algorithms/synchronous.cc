// The algorithms whose round is one call of a learning process on one cohort.
#include <algorithm>
#include <cmath>

#include "hansa/base/random.h"
#include "hansa/language/federated.h"
#include "hansa/learning/algorithms.h"
#include "hansa/learning/client_work.h"
#include "hansa/local/leafwise.h"
#include "hansa/program/algorithms/algorithms.h"
#include "hansa/run/model_algorithm.h"
#include "hansa/run/running_process.h"
#include "hansa/run/sampling.h"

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
    fields[1].value = learning::compute({output["result"], argument[2][1]}, [](const Symbols& in) {
      return leafwise::with_field(in[0], "update", leafwise::scale(in[0]["update"], in[1]));
    });
    return Traced::structure(fields);
  };
  ClientWorkProcess scaled = honest;
  scaled.next = federated_computation(Type::structure(parameter), next);
  return scaled;
}

learning::LearningProcess compose(const Setup& setup, const ClientWorkProcess& work) {
  return learning::compose_training(*setup.model, setup.attack ? with_scaled_updates(work) : work,
                                    setup.options);
}

class Synchronous : public ModelAlgorithm {
 public:
  Synchronous(const Setup& setup, const WorkMaker& make_work)
      : ModelAlgorithm(setup), process_(setup, compose(setup, make_work(setup, model_))) {
    if (const std::optional<Attack>& attack = setup.attack) {
      const size_t population = setup.data.train->size();
      attackers_ = sample_cohort(population,
                                 std::llround(attack->fraction * static_cast<double>(population)),
                                 derive_key(setup.seed, "attack"), 0);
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
    if (!setup_.attack) return batches;
    return Value::clients(
        batches.client_ids(),
        [=, this](size_t position) {
          const bool attacks = std::ranges::binary_search(attackers_, cohort[position]);
          return Value::tuple(
              {batches.client(position), static_cast<float>(attacks ? setup_.attack->scale : 1)});
        },
        batches.client_costs());
  }

  RunningProcess process_;
  /// In increasing order.
  std::vector<size_t> attackers_;
};

AlgorithmMaker synchronous(const WorkMaker& make_work) {
  return [=](const Setup& setup) { return std::make_unique<Synchronous>(setup, make_work); };
}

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

}  // namespace

AlgorithmDef fed_avg_def() {
  return {"fed_avg", {}, {.sends_only_updates = true, .applies_attack = true}, read_fed_avg};
}

AlgorithmDef fed_prox_def() {
  return {"fed_prox", {"proximal_strength"}, fed_avg_def().traits, read_fed_prox};
}

AlgorithmDef fed_sgd_def() {
  return {"fed_sgd",
          {},
          {.has_client_optimizer = false, .sends_only_updates = true, .applies_attack = true},
          read_fed_sgd};
}

AlgorithmDef mime_lite_def() {
  return {
      "mime_lite",
      {},
      {.applies_attack = true, .never_private = "its clients' gradients would bypass the noise"},
      read_mime_lite};
}

AlgorithmDef scaffold_def() {
  return {"scaffold",
          {},
          {.keeps_client_state = true,
           .depends_on_population = true,
           .applies_attack = true,
           .never_private = "its control variates would bypass the noise"},
          read_scaffold};
}

}  // namespace hansa::program
