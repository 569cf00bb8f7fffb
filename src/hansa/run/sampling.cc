#include "hansa/run/sampling.h"

#include <algorithm>
#include <memory_resource>
#include <unordered_set>

#include "hansa/base/error.h"
#include "hansa/base/random.h"

namespace hansa::program {

std::vector<size_t> sample_cohort(size_t population, size_t cohort, uint64_t seed, int64_t round) {
  if (cohort > population) {
    throw ValueError("cannot draw a cohort of {} from {} clients", cohort, population);
  }
  Random random(derive_key(derive_key(seed, "cohort"), round));
  std::pmr::monotonic_buffer_resource arena;
  std::pmr::unordered_set<size_t> chosen(cohort, &arena);
  // Floyd's algorithm: one draw per member, and none is wasted on a repeat.
  for (size_t last = population - cohort; last < population; ++last) {
    if (!chosen.insert(random.below(last + 1)).second) chosen.insert(last);
  }
  std::vector<size_t> members(chosen.begin(), chosen.end());
  std::sort(members.begin(), members.end());
  return members;
}

}  // namespace hansa::program
