// The ranks that Python's runtimes and stores use.
#pragma once

#include <memory>

#include "hansa/runtime/ranks.h"

namespace hansa::python {

/// Null unless the script has called `hansa.ranks.share`, and in a forked process. After the first
/// call it is too late for that. It needs the GIL.
std::shared_ptr<Ranks> current_ranks();

}  // namespace hansa::python
