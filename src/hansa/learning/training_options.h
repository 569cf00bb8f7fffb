// What the training algorithms have in common.
#pragma once

#include <optional>

#include "hansa/aggregators/factory.h"
#include "hansa/learning/processes.h"
#include "hansa/learning/roles.h"
#include "hansa/learning/schedules.h"

namespace hansa::learning {

enum class ClientWeighting {
  /// A private aggregator refuses it.
  kExamples,
  kUniform,
  /// For a caller that offers no choice: a private aggregator weighs the clients alike.
  kExamplesUnlessPrivate,
};

/// What `next` tells about each client, as its result `clients`.
enum class ClientReport {
  kNothing,
  /// `<rejected=bool>`: whether its update was not finite.
  kRejected,
  /// `<rejected=bool,metrics=...>`
  kMetrics,
};

struct TrainingOptions {
  /// It starts afresh for each client and round.
  Optimizer client_optimizer = sgd();
  /// Its gradient is the aggregate of the clients' updates, each the old weights minus the new.
  Optimizer server_optimizer = sgd(1.0);
  /// If set, it gives the client optimizer's `learning_rate`, and the metrics report it.
  Schedule client_learning_rate;
  /// A client whose update is not finite sends zeros, with weight zero, and counts in no metric.
  ClientWeighting weighting = ClientWeighting::kExamples;
  /// An unweighted one needs uniform weighting.
  aggregators::Factory aggregator = aggregators::mean();
  /// By default, a broadcast.
  std::optional<DistributionProcess> distributor;
  /// `({totals}@CLIENTS -> metrics@SERVER)`. By default the totals are summed, then finalized.
  /// It may take `{bool}@CLIENTS` as a second argument, which tells the clients that were rejected.
  std::optional<Computation> metrics_aggregator;
  RoleRule roles;
  ClientReport report = ClientReport::kNothing;
  /// If not, a private aggregator refuses any `report`, since that has no noise.
  bool report_may_bypass_privacy = true;
};

/// Puts the options' distributor, aggregator and server optimizer around `client_work`. Throws a
/// `ValueError` if the aggregator is private, and statistics or weights would bypass its noise.
LearningProcess compose_training(const Model& model, const ClientWorkProcess& client_work,
                                 const TrainingOptions& options);

}  // namespace hansa::learning
