// Internal. The `Ranks` of a job, which talk over a transport.
#pragma once

#include <functional>
#include <memory>

#include "hansa/ranks/transport.h"
#include "hansa/runtime/ranks.h"

namespace hansa::internal {

/// Together.
std::shared_ptr<Ranks> join_ranks(const std::function<std::unique_ptr<Transport>()>& open);

}  // namespace hansa::internal
