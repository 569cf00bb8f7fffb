#include "hansa/program/traced/process_algorithm.h"

#include <algorithm>

#include "hansa/language/federated.h"
#include "hansa/program/fit_model.h"
#include "hansa/run/model_algorithm.h"
#include "hansa/run/privacy_check.h"
#include "hansa/run/running_process.h"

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

void check_fits_a_run(const Setup& setup, const LearningProcess& process) {
  const Type& parameter = *process.next.type().parameter();
  if (!is_per_client(parameter[1]) || !parameter[1].member().is_sequence()) {
    throw ValueError(
        "a run gives each client's batches to `next`, which must therefore take a sequence at the "
        "clients as its second argument, but takes {}",
        parameter[1]);
  }
  if (parameter.size() == 3 && !process.initial_client_state) {
    throw ValueError(
        "the process keeps a state for each client, but does not say how that starts; give it an "
        "`initial_client_state`");
  }
  const Type& weights = process.get_model_weights.type().result();
  if (!process.state_type().member().is_tensors() || weights.leaf_count() == 0) {
    throw ValueError(
        "a checkpoint needs a state of tensors alone, with the weights among them, but the "
        "process's is {}",
        process.state_type());
  }
  if (setup.model && weights.leaves() != setup.model->weights.leaves()) {
    throw ValueError(
        "a run measures and saves the model's weights, {}, but `get_model_weights` gives {}; have "
        "it "
        "give all of them, in that order, or leave the model out",
        setup.model->weights, weights);
  }
  if (!setup.model && (setup.data.test || setup.data.validation) && setup.evaluate.every > 0) {
    throw ValueError(
        "the test and validation examples cannot be measured without the model; give it too, or "
        "set evaluate.every = 0");
  }
}

/// The process, on the run's batches and with the metrics that the run may have.
LearningProcess fitted(const Setup& setup, LearningProcess process, bool is_checked) {
  check_fits_a_run(setup, process);
  if (setup.privacy && !is_checked) check_private(setup, process);
  std::vector<Field> parameter = process.next.type().parameter()->fields();
  const Type wanted = parameter[1].type.member().element();
  const Type& given = setup.data.train->batch_type();
  const bool converts = !wanted.is_assignable_from(given);
  if (!converts && !setup.privacy) return process;
  if (converts) parameter[1].type = at_clients(Type::sequence(given));
  const auto next = [&](const Traced& argument) {
    std::vector<Traced> inputs = {argument[0], argument[1]};
    if (converts)
      inputs[1] = sequence_map(local_computation(given, fit_batch(given, wanted)), inputs[1]);
    if (parameter.size() == 3) inputs.push_back(argument[2]);
    const Traced output = process.next.call(inputs);
    return setup.privacy && !setup.privacy->diagnostics ? without_exact_metrics(process, output)
                                                        : output;
  };
  process.next = federated_computation(Type::structure(parameter), next, "next");
  return process;
}

/// The same tensors, in the structure of `type`.
Value laid_out(const Value& value, const Type& type) {
  return unflatten(flatten(value, type_of(value)), type);
}

/// What does not depend on whether there is a model.
template <typename Base>
class OnProcess : public Base {
 public:
  template <typename... Arguments>
  OnProcess(const Setup& setup, const LearningProcess& process, const Arguments&... base)
      : Base(base...),
        run_(setup),
        weights_type_(process.get_model_weights.type().result()),
        process_(setup, process, true) {}

  RoundResult train(int64_t round, const CallOptions& call) override {
    const Cohort cohort = run_.draw(round);
    return process_.next(run_.batches(cohort.clients, round), cohort.metrics, call);
  }
  Value state() const override { return process_.state(); }
  void restore(const Value& state) override { process_.restore(state); }
  ClientStateStore* client_states() override { return process_.client_states(); }

 protected:
  const Setup& run_;
  const Type weights_type_;
  RunningProcess process_;
};

class WithModel : public OnProcess<ModelAlgorithm> {
 public:
  WithModel(const Setup& setup, const LearningProcess& process)
      : OnProcess(setup, process, setup) {}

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

std::vector<std::string> tensor_names(const Type& weights) {
  std::vector<std::string> names;
  add_names(weights, "", names);
  return names;
}

std::unique_ptr<Algorithm> make_process_algorithm(const Setup& setup,
                                                  const LearningProcess& process, bool is_checked) {
  const LearningProcess own = fitted(setup, process, is_checked);
  if (setup.model) return std::make_unique<WithModel>(setup, own);
  return std::make_unique<WithoutModel>(setup, own);
}

}  // namespace hansa::program
