// Internal. The ops that may reach TensorFlow without the user's leave.
#pragma once

#include "hansa/graph/census.h"

namespace hansa::internal {

/// Throws a `ValueError` that lists every op not known to keep away from files and the network.
void check_confined(OpNames ops);

}  // namespace hansa::internal
