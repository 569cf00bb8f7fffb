#include "hansa/sites/runner_memory.h"

#include <sys/resource.h>

#include <algorithm>

#include "hansa/base/error.h"
#include "hansa/base/system.h"

namespace hansa::sites {

void limit_memory(int64_t bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_DATA, &limit);
  limit.rlim_max = std::min<rlim_t>(limit.rlim_max, data_bytes_in_use() + bytes);
  limit.rlim_cur = limit.rlim_max;
  if (setrlimit(RLIMIT_DATA, &limit) != 0) throw ExecutionError("cannot limit the memory");
}

void set_aside_memory(int64_t bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_DATA, &limit);
  // Linux takes a limit of zero for none.
  limit.rlim_cur = limit.rlim_max - std::min<rlim_t>(bytes, limit.rlim_max - 1);
  if (setrlimit(RLIMIT_DATA, &limit) != 0) throw ExecutionError("cannot limit the memory");
}

}  // namespace hansa::sites
