// Tensor arithmetic inside a federated computation.
#pragma once

#include <functional>
#include <vector>

#include "hansa/language/computation.h"

namespace hansa::learning {

/// `( -> S@SERVER)` for the state that `first` builds.
Computation at_server_from(const std::function<Symbols(const GraphBuilder&)>& first);

/// Calls `function` on `arguments`, which are unplaced or all at one place, as a local computation.
Traced compute(const std::vector<Traced>& arguments,
               const std::function<Symbols(const Symbols& arguments)>& function);

}  // namespace hansa::learning
