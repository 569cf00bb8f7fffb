// The server's part of a round.
#pragma once

#include <optional>

#include "hansa/learning/optimizers.h"
#include "hansa/learning/processes.h"
#include "hansa/learning/roles.h"

namespace hansa::learning {

/// Takes the update as the gradient of the trainable weights, or of those in `updated`. The state
/// is the optimizer's. If the update, the new weights or the new state is not finite, nothing
/// changes, and the measurements are `<update_non_finite=1>`.
FinalizerProcess build_apply_optimizer_finalizer(const Optimizer& optimizer, const Type& weights,
                                                 const std::optional<Subset>& updated = {});

}  // namespace hansa::learning
