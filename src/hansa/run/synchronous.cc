#include "hansa/run/synchronous.h"

#include <algorithm>
#include <cmath>

#include "hansa/base/random.h"
#include "hansa/run/running_process.h"
#include "hansa/run/sampling.h"

namespace hansa::program {
namespace {

using learning::LearningProcess;

void add_names(const Type& type, const std::string& path, std::vector<std::string>& names) {
  if (!type.is_struct()) return names.push_back(path.empty() ? "weights" : path);
  for (size_t index = 0; index < type.size(); ++index) {
    const std::string& name = type.fields()[index].name;
    add_names(type[index],
              (path.empty() ? "" : path + ".") + (name.empty() ? std::to_string(index) : name),
              names);
  }
}

/// The same tensors, in the structure of `type`.
Value laid_out(const Value& value, const Type& type) {
  return unflatten(flatten(value, type_of(value)), type);
}

/// In increasing order.
std::vector<size_t> attackers_of(const Setup& setup) {
  if (!setup.attack) return {};
  const size_t population = setup.data.train->size();
  return sample_cohort(population,
                       std::llround(setup.attack->fraction * static_cast<double>(population)),
                       derive_key(setup.seed, "attack"), 0);
}

/// What does not depend on whether there is a model.
template <typename Base>
class OnProcess : public Base {
 public:
  template <typename... Arguments>
  OnProcess(const Setup& setup, const LearningProcess& process, bool is_checked,
            const Arguments&... base)
      : Base(base...),
        run_(setup),
        weights_type_(process.get_model_weights.type().result()),
        process_(setup, process, is_checked) {}

  RoundResult train(int64_t round, const CallOptions& call) override {
    const Cohort cohort = run_.draw(round);
    RoundResult result = process_.next(client_data(cohort.clients, round), cohort.metrics, call);
    if (call.traffic != nullptr && !run_.traits.aggregates_updates) *call.traffic = {};
    return result;
  }
  Value state() const override { return process_.state(); }
  void restore(const Value& state) override { process_.restore(state); }
  ClientStateStore* client_states() override { return process_.client_states(); }

 protected:
  const Setup& run_;
  const Type weights_type_;
  RunningProcess process_;

 private:
  Value client_data(const std::vector<size_t>& cohort, int64_t round) const {
    Value batches = run_.batches(cohort, round);
    if (!run_.attack) return batches;
    return Value::clients(
        batches.client_ids(),
        [=, this](size_t position) {
          const bool attacks = std::ranges::binary_search(attackers_, cohort[position]);
          return Value::tuple(
              {batches.client(position), static_cast<float>(attacks ? run_.attack->scale : 1)});
        },
        batches.client_costs());
  }

  const std::vector<size_t> attackers_ = attackers_of(run_);
};

class WithModel : public OnProcess<ModelAlgorithm> {
 public:
  using OnProcess::OnProcess;

 private:
  Value model_weights() const override { return laid_out(process_.weights(), model_.weights); }
  void set_model_weights(const Value& weights) override {
    process_.set_weights(laid_out(weights, weights_type_));
  }
};

class WithoutModel : public OnProcess<Algorithm> {
 public:
  using OnProcess::OnProcess;

  std::vector<std::string> metric_names() const override { return {}; }
  Evaluation evaluate(const data::ClientDataPtr& /*clients*/, bool /*per_client*/,
                      const CallOptions& /*call*/) override {
    return {};
  }
  Value weights() const override {
    return named_weights(process_.weights(), weights_type_, names_);
  }
  void set_weights(const Value& named) override {
    process_.set_weights(weights_from_named(named, weights_type_, names_));
  }
  Value predict(const Value& /*features*/) override {
    throw ValueError("the run has an algorithm and no model, so it cannot predict");
  }

 private:
  const std::vector<std::string> names_ = tensor_names(weights_type_);
};

}  // namespace

algorithm::Clients clients_of(const Setup& setup) {
  return {static_cast<int64_t>(setup.data.train->size()), static_cast<int64_t>(setup.cohort_size),
          setup.attack.has_value()};
}

std::unique_ptr<Algorithm> make_synchronous(const Setup& setup, const LearningProcess& process,
                                            const Ownership& ownership, bool is_checked) {
  if (setup.model) return std::make_unique<WithModel>(setup, process, is_checked, setup, ownership);
  return std::make_unique<WithoutModel>(setup, process, is_checked);
}

std::vector<std::string> tensor_names(const Type& weights) {
  std::vector<std::string> names;
  add_names(weights, "", names);
  return names;
}

}  // namespace hansa::program
