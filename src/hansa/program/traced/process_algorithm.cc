#include "hansa/program/traced/process_algorithm.h"

#include <algorithm>

#include "hansa/language/federated.h"
#include "hansa/program/fit_model.h"
#include "hansa/run/privacy_check.h"
#include "hansa/run/synchronous.h"

namespace hansa::program {
namespace {

using learning::LearningProcess;

void check_fits_a_run(const Setup& setup, const LearningProcess& process) {
  const Type& parameter = *process.next.type().parameter();
  const bool takes_scale = is_per_client(parameter[1]) && parameter[1].member().is_struct();
  if (setup.attack && !takes_scale)
    throw ValueError("a process cannot go with simulate.attack; write it with @hansa.algorithm");
  if (!is_per_client(parameter[1]) || !(setup.attack || parameter[1].member().is_sequence())) {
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
  const Type& given = setup.data.train->batch_type();
  // Only a process that was built for this run takes an attack's scale.
  const Type wanted = setup.attack ? given : parameter[1].type.member().element();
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

}  // namespace

std::unique_ptr<Algorithm> make_process_algorithm(const Setup& setup, const TracedProgram& program,
                                                  bool is_checked) {
  return make_synchronous(setup, fitted(setup, program.process.value(), is_checked),
                          {program.own_weights, program.changes_weights}, true);
}

}  // namespace hansa::program
