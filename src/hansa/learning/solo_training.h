// Training without federation: the baselines that federated algorithms are compared with. A
// client keeps its optimizer's state from round to round, so its rounds make one unbroken descent.
// Of the options, the aggregator, the weighting and the server's optimizer are not used.
#pragma once

#include "hansa/learning/training_options.h"

namespace hansa::learning {

/// Each client trains a model of its own, which starts as the server's, and sends only its metrics.
/// The server's never changes. The field `own_weights` of a client's state has, by name, the
/// tensors that training changes.
LearningProcess build_local_training(const Model& model, const TrainingOptions& options);

/// A client's model, from the server's weights and the client's state in that process.
std::function<Symbols(const Symbols& weights, const Symbols& state)> own_model(
    const Model& model, const RoleRule& roles);

/// For cohorts of one client, who has all examples: the server's model becomes that client's.
LearningProcess build_central_training(const Model& model, const TrainingOptions& options);

}  // namespace hansa::learning
