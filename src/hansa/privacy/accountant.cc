#include "hansa/privacy/accountant.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "hansa/base/error.h"
#include "hansa/privacy/limits.h"
#include "hansa/privacy/loss_distribution.h"
#include "hansa/privacy/normal.h"
#include "hansa/privacy/renyi.h"

namespace hansa::privacy {
namespace {

void check_delta(double delta) {
  if (!(delta > 0 && delta < 1))
    throw ValueError("delta must be above 0 and below 1, got {}", delta);
}

void check_epsilon(double epsilon) {
  if (!(epsilon > 0 && std::isfinite(epsilon)))
    throw ValueError("epsilon must be positive and finite, got {}", epsilon);
}

/// The delta of a Gaussian mechanism whose sensitivity is `shift` standard deviations.
double gaussian_delta(double shift, double epsilon) {
  return std::exp(internal::log_upper_tail(epsilon / shift - shift / 2)) -
         std::exp(epsilon + internal::log_upper_tail(epsilon / shift + shift / 2));
}

/// The sum, over the nodes of the tree, of the square of a client's turns in the node's rounds.
double tree_sensitivity_squared(const Mechanism& mechanism, int64_t rounds, int64_t lost_rounds) {
  const auto turns_in = [&](double span) {
    return span * static_cast<double>(mechanism.clients_per_round) /
           static_cast<double>(mechanism.population);
  };
  double total = 0;
  const auto lost = static_cast<double>(lost_rounds);
  for (double width = 1; width <= static_cast<double>(rounds) + lost; width *= 2) {
    // Turns are evenly spaced, so the counts of two nodes differ by at most one. The client who
    // goes first has the most on every level.
    const double nodes = std::floor(static_cast<double>(rounds) / width);
    const double fewer = std::floor(turns_in(width));
    const double with_more = std::ceil(turns_in(nodes * width)) - nodes * fewer;
    total += nodes * fewer * fewer + with_more * (2 * fewer + 1);
    // A lost round released at most one node on each level.
    total += lost * std::pow(std::ceil(turns_in(width)), 2);
  }
  return total;
}

/// Without secret sampling, a whole run is one Gaussian mechanism.
double sensitivity_squared(const Mechanism& mechanism, int64_t rounds, int64_t lost_rounds) {
  if (mechanism.protocol == Protocol::kTree)
    return tree_sensitivity_squared(mechanism, rounds, lost_rounds);
  return std::ceil(static_cast<double>(rounds) * static_cast<double>(mechanism.clients_per_round) /
                   static_cast<double>(mechanism.population)) +
         static_cast<double>(lost_rounds);
}

/// Less noise than this gives an epsilon past 10^11, and overflows the tables.
constexpr double kLeastMultiplier = 1e-6;

}  // namespace

Accountant::Accountant(const Mechanism& mechanism, double delta, Accounting accounting)
    : mechanism_(mechanism), delta_(delta), accounting_(accounting) {
  check_delta(delta);
  const auto [multiplier, population, cohort, protocol] = mechanism;
  if (!(multiplier >= 0 && multiplier <= limits::kNoiseMultiplier)) {
    throw ValueError("the noise multiplier must be from 0 to {:g}, got {}",
                     limits::kNoiseMultiplier, multiplier);
  }
  if (cohort < 1 || cohort > population) {
    throw ValueError("the clients per round must be from 1 to the population of {}, got {}",
                     population, cohort);
  }
  const double rate = static_cast<double>(cohort) / static_cast<double>(population);
  if (protocol != Protocol::kPoisson || rate == 1 || multiplier < kLeastMultiplier) return;
  divergences_ = internal::sampled_gaussian_divergences(rate, multiplier);
  if (accounting == Accounting::kPld)
    losses_ = std::make_unique<internal::LossDistribution>(rate, multiplier);
}

Accountant::Accountant(Accountant&&) noexcept = default;
Accountant& Accountant::operator=(Accountant&&) noexcept = default;
Accountant::~Accountant() = default;

double Accountant::epsilon(int64_t rounds, int64_t lost_rounds) {
  if (rounds < 0 || lost_rounds < 0)
    throw ValueError("a number of rounds cannot be {}", std::min(rounds, lost_rounds));
  if (rounds == 0 && lost_rounds == 0) return 0;
  if (mechanism_.noise_multiplier < kLeastMultiplier)
    return std::numeric_limits<double>::infinity();

  if (!divergences_.empty()) {
    const double count = static_cast<double>(rounds) + static_cast<double>(lost_rounds);
    const double bound = internal::renyi_epsilon(divergences_, count, delta_);
    // Renyi's bound also holds where rounding leaves the other with none.
    return losses_ ? std::min(bound, losses_->epsilon(count, delta_)) : bound;
  }
  const double shift =
      std::sqrt(sensitivity_squared(mechanism_, rounds, lost_rounds)) / mechanism_.noise_multiplier;
  if (accounting_ == Accounting::kRdp)
    return internal::renyi_epsilon(internal::gaussian_divergences(), shift * shift, delta_);
  return internal::least_passing(
      [&](double epsilon) { return gaussian_delta(shift, epsilon) <= delta_; });
}

double noise_multiplier_for(Mechanism mechanism, double epsilon, double delta, int64_t rounds,
                            Accounting accounting) {
  check_epsilon(epsilon);
  constexpr double kSteps = 10'000;
  constexpr double kMost = kSteps * limits::kNoiseMultiplier;
  const auto suffices = [&](double steps) {
    mechanism.noise_multiplier = steps / kSteps;
    return Accountant(mechanism, delta, accounting).epsilon(rounds) <= epsilon;
  };
  double low = 0;
  double high = kSteps;
  while (!suffices(high)) {
    if (high == kMost) {
      throw ValueError(
          "no noise multiplier up to {:g} keeps epsilon to {} in {} rounds; allow a larger epsilon "
          "or delta, or run fewer rounds",
          limits::kNoiseMultiplier, epsilon, rounds);
    }
    low = high;
    high = std::min(4 * high, kMost);
  }
  while (high - low > 1) {
    const double middle = std::floor((low + high) / 2);
    (suffices(middle) ? high : low) = middle;
  }
  return high / kSteps;
}

double gaussian_stddev(double epsilon, double delta) {
  check_epsilon(epsilon);
  check_delta(delta);
  return internal::least_passing(
      [&](double stddev) { return stddev > 0 && gaussian_delta(1 / stddev, epsilon) <= delta; });
}

}  // namespace hansa::privacy
