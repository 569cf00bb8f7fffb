// The synchronous training algorithms. Each is a client work process, for `compose_training`. Its
// data is a sequence of batches, and its measurements are `<train=metrics>`.
#pragma once

#include "hansa/learning/training_options.h"

namespace hansa::learning {

/// Federated averaging (McMahan et al. 2017): one pass of the client optimizer over the batches.
/// The state is that optimizer's hyperparameters or, with a schedule, the number of rounds done.
ClientWorkProcess fed_avg_client_work(const Model& model, const TrainingOptions& options);

/// FedProx (Li et al. 2020) adds `strength` times the distance from the server's weights to each
/// gradient.
ClientWorkProcess fed_prox_client_work(const Model& model, double strength,
                                       const TrainingOptions& options);

/// The update is the mean gradient over the client's examples. There is no client optimizer, so a
/// tensor cannot be local.
ClientWorkProcess fed_sgd_client_work(const Model& model, const TrainingOptions& options);

/// Mime Lite (Karimireddy et al. 2020). The server keeps the client optimizer's state. Clients step
/// with it and do not change it; the server advances it by the mean gradient over all their
/// examples, which `gradient_aggregator` gathers. By default that is a mean which is secure, robust
/// or clipped if the updates' aggregator is. No tensor can be local, and neither can be private.
ClientWorkProcess mime_lite_client_work(
    const Model& model, const TrainingOptions& options,
    const std::optional<aggregators::Factory>& gradient_aggregator = {});

/// SCAFFOLD (Karimireddy et al. 2020). Each gradient is corrected by the server's control variate
/// minus the client's. A client's next variate is the mean of its uncorrected gradients, which with
/// plain SGD is the paper's option II. The server's moves by the sum of their changes over
/// `population`, which is secure if the aggregator is. No tensor can be local, and the aggregator
/// cannot be private.
ClientWorkProcess scaffold_client_work(const Model& model, int64_t population,
                                       const TrainingOptions& options);

LearningProcess build_fed_avg(const Model& model, const TrainingOptions& options);
LearningProcess build_fed_prox(const Model& model, double strength, const TrainingOptions& options);
LearningProcess build_fed_sgd(const Model& model, const TrainingOptions& options);
LearningProcess build_mime_lite(
    const Model& model, const TrainingOptions& options,
    const std::optional<aggregators::Factory>& gradient_aggregator = {});
LearningProcess build_scaffold(const Model& model, int64_t population,
                               const TrainingOptions& options);

/// FedAvg with the default options but for the optimizers.
LearningProcess build_weighted_fed_avg(const Model& model, const Optimizer& client_optimizer,
                                       const Optimizer& server_optimizer = sgd(1.0));

}  // namespace hansa::learning
