// The ranks that Python's runtimes and stores use.
#pragma once

#include <memory>

#include "hansa/runtime/ranks.h"

namespace hansa::python {

/// `launched_ranks`, but null in a forked process. It needs the GIL.
std::shared_ptr<Ranks> current_ranks();

}  // namespace hansa::python
