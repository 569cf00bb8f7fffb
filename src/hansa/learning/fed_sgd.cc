#include "hansa/learning/algorithms.h"
#include "hansa/learning/client_work.h"
#include "hansa/learning/local_passes.h"

namespace hansa::learning {

ClientWorkProcess fed_sgd_client_work(const Model& model, const TrainingOptions& options) {
  const WeightRoles roles = assign_roles(model, options.roles);
  refuse_local(roles, "fed_sgd");
  if (options.client_learning_rate)
    throw ValueError("fed_sgd has no client optimizer; schedule the server's rate instead");
  const Computation pass = gradient_pass(model, roles.sent);

  ClientRule rule{stateless_initialize()};
  rule.message = [](const Symbols& state) { return state; };
  rule.passes = [&](const Traced& weights, const Traced&, const Traced& batches, const Traced&) {
    return pass(weights, batches);
  };
  rule.conclude = [](const Symbols&, const Symbols&, const Symbols& sums) {
    return Outcome{sums["gradients"], sums["non_trainable"]};
  };
  rule.advance = [](const Traced& state, const Traced&, const Traced&) { return state; };
  return build_client_work(model, roles, options, rule);
}

LearningProcess build_fed_sgd(const Model& model, const TrainingOptions& options) {
  return compose_training(model, fed_sgd_client_work(model, options), options);
}

}  // namespace hansa::learning
