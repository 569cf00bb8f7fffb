// The ways to choose cohorts that the accountants model. Cohorts are in increasing order, and
// rounds count from 1. A cohort larger than the population is a `ValueError`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace hansa::privacy {

/// Takes each client independently, with probability `expected / population`. The cost follows the
/// cohort. The draw is secret, and new on each call, unless a seed fixes it for each round.
std::vector<size_t> sample_poisson(size_t population, size_t expected, int64_t round,
                                   std::optional<uint64_t> seed = {});

/// Clients take turns, in one shuffled order that starts again when it ends. It need not be secret.
class CyclicSampler {
 public:
  CyclicSampler(size_t population, size_t cohort, uint64_t seed);

  std::vector<size_t> operator()(int64_t round) const;

 private:
  std::vector<size_t> order_;
  size_t cohort_;
};

}  // namespace hansa::privacy
