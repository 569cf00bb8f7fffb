#include "hansa/learning/training_options.h"

#include "hansa/learning/constraints.h"
#include "hansa/learning/finalizers.h"
#include "hansa/learning/training_checks.h"

namespace hansa::learning {

LearningProcess compose_training(const Model& model, const ClientWorkProcess& client_work,
                                 const TrainingOptions& options) {
  const bool by_examples = options.weighting == ClientWeighting::kExamples;
  internal::check_weighting(options, by_examples);
  const Type& result = client_work.next.type().result()["result"].member();
  const AggregationProcess aggregator =
      internal::create_aggregator(options, result["update"], result["update_weight"]);
  if (internal::is_private(options.aggregator, aggregator))
    internal::check_private(options, by_examples, client_work.has_statistics());
  const Subset sent = assign_roles(model, options.roles).sent;
  internal::check_learns(model, sent);
  return compose_learning_process(
      local_computation(model.initial_weights),
      options.distributor ? *options.distributor : build_broadcast_process(model.weights),
      client_work, aggregator,
      build_apply_optimizer_finalizer(with_constraints(options.server_optimizer, model, sent),
                                      model.weights, sent));
}

}  // namespace hansa::learning
