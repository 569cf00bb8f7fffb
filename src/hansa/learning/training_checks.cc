#include "hansa/learning/training_checks.h"

#include "hansa/aggregators/noise_flow.h"
#include "hansa/learning/constraints.h"
#include "hansa/learning/statistics.h"

namespace hansa::learning::internal {

AggregationProcess create_aggregator(const TrainingOptions& options, const Type& update,
                                     const Type& weight) {
  const aggregators::Factory& factory = options.aggregator;
  return factory.create(update, factory.weighted ? std::optional(weight) : std::nullopt);
}

bool is_private(const aggregators::Factory& factory, const AggregationProcess& process) {
  return factory.is_private || aggregators::internal::adds_noise(process);
}

void check_weighting(const TrainingOptions& options, bool weights_differ) {
  if (!options.aggregator.weighted && weights_differ)
    throw TypeError("an unweighted aggregator cannot weigh clients by examples; weigh them alike");
}

void check_private(const TrainingOptions& options, bool weights_differ, bool has_statistics) {
  if (has_statistics) refuse_private_statistics();
  if (weights_differ) {
    throw ValueError(
        "with a private aggregator, weighting by examples would let one client count for more "
        "than the clip allows; make the weighting uniform");
  }
  if (options.report != ClientReport::kNothing && !options.report_may_bypass_privacy) {
    throw ValueError(
        "with a private aggregator, per_client_metrics would give out each client's own metrics "
        "with no noise; leave it out");
  }
}

void check_learns(const Model& model, const Subset& sent) {
  const Subset reached = reached_weights(model);
  for (size_t index = 0; index < model.weights["trainable"].leaf_count(); ++index) {
    if (sent.has(index) && reached.has(index)) return;
  }
  throw ValueError("there is nothing to train: the loss gives no averaged weight a gradient");
}

void refuse_privacy(std::string_view algorithm, std::string_view reason) {
  throw ValueError("{} cannot go with a private aggregator: {}; use fed_avg, fed_prox or fed_sgd",
                   algorithm, reason);
}

}  // namespace hansa::learning::internal
