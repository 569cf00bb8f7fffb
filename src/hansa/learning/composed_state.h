// Internal. The state `<global_model_weights,distributor,client_work,aggregator,finalizer>`.
#pragma once

#include "hansa/learning/processes.h"

namespace hansa::learning::internal {

/// A process with that state. The hyperparameters are those of its `client_work` and `finalizer`.
LearningProcess with_composed_state(const Computation& initialize, const Computation& next,
                                    const Hparams& of_client_work, const Hparams& of_finalizer);

/// `whole` with the fields that `changes` names replaced.
Traced with_fields(const Traced& whole, const std::vector<NamedTraced>& changes);

}  // namespace hansa::learning::internal
