// Chooses the clients of a round.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace hansa::program {

/// `cohort` different numbers below `population`, in increasing order, every set being as likely as
/// any other. It depends on nothing but its arguments, and its cost not on the population.
///
/// Throws a `ValueError` if the cohort is larger than the population.
std::vector<size_t> sample_cohort(size_t population, size_t cohort, uint64_t seed, int64_t round);

}  // namespace hansa::program
