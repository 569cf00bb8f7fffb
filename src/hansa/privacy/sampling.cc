#include "hansa/privacy/sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "hansa/base/error.h"
#include "hansa/base/limits.h"
#include "hansa/base/random.h"
#include "hansa/base/secret_stream.h"

namespace hansa::privacy {
namespace {

void check_cohort(size_t population, size_t cohort) {
  if (population > limits::kClients)
    throw LimitError("a population of {} is past the limit of {}", population, limits::kClients);
  if (cohort > population)
    throw ValueError("cannot draw a cohort of {} from {} clients", cohort, population);
}

}  // namespace

std::vector<size_t> sample_poisson(size_t population, size_t expected, int64_t round,
                                   std::optional<uint64_t> seed) {
  check_cohort(population, expected);
  if (expected == 0) return {};
  SecretStream stream =
      seed ? SecretStream(std::array<uint64_t, 2>{*seed, static_cast<uint64_t>(round)})
           : SecretStream();
  const auto size = static_cast<double>(population);
  const double log_miss = std::log1p(-static_cast<double>(expected) / size);
  // The clients that are passed over before the next is taken are a geometric number.
  const auto gap = [&] { return std::floor(std::log(stream.uniform()) / log_miss); };
  std::vector<size_t> cohort;
  double client = gap();
  while (client < size) {
    cohort.push_back(static_cast<size_t>(client));
    client += 1 + gap();
  }
  return cohort;
}

CyclicSampler::CyclicSampler(size_t population, size_t cohort, uint64_t seed) : cohort_(cohort) {
  check_cohort(population, cohort);
  order_.resize(population);
  std::iota(order_.begin(), order_.end(), size_t{0});
  Random(derive_key(seed, "cycle")).shuffle(std::span(order_));
}

std::vector<size_t> CyclicSampler::operator()(int64_t round) const {
  if (round < 1) throw ValueError("rounds count from 1, got {}", round);
  std::vector<size_t> cohort(cohort_);
  const size_t size = order_.size();
  for (size_t i = 0; i < cohort_; ++i)
    cohort[i] = order_[((round - 1) % size * cohort_ + i) % size];
  std::ranges::sort(cohort);
  return cohort;
}

}  // namespace hansa::privacy
