// Internal. A plain sum whose integers never wrap.
#pragma once

#include "hansa/language/traced.h"

namespace hansa::aggregators::internal {

/// `federated_sum`, but an integer total that its dtype does not hold is an `ExecutionError`.
Traced exact_sum(const Traced& value);

}  // namespace hansa::aggregators::internal
