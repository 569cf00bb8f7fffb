// Internal. The limit on a runner's memory. These throw an `ExecutionError` if they cannot set it.
#pragma once

#include <cstdint>

namespace hansa::sites {

/// So many bytes beyond what the process has now.
void limit_memory(int64_t bytes);
/// The system does not count mapped files against that limit, so this takes so many bytes off it,
/// in place of any that were set aside before.
void set_aside_memory(int64_t bytes);

}  // namespace hansa::sites
