#include "hansa/privacy/renyi.h"

#include <limits>

#include "hansa/privacy/normal.h"

namespace hansa::privacy::internal {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The orders that published figures use.
const std::vector<double>& orders() {
  static const std::vector<double> all = [] {
    std::vector<double> list;
    for (int tenths = 11; tenths < 110; ++tenths) list.push_back(tenths / 10.0);
    for (int order = 11; order < 64; ++order) list.push_back(order);
    for (int order = 128; order <= 1024; order *= 2) list.push_back(order);
    return list;
  }();
  return all;
}

/// The logarithm of E[(1 - rate + rate * ratio)^order] under the noise alone, where `ratio` is the
/// likelihood ratio of the shifted noise to it. Each method expands the power as a binomial series.
class LogMoment {
 public:
  LogMoment(double rate, double sigma, double order)
      : log_hit_(std::log(rate)), log_miss_(std::log1p(-rate)), sigma_(sigma), order_(order) {}

  double of_whole_order() const {
    double total = -kInfinity;
    double log_choices = 0;
    for (int k = 0; k <= order_; ++k) {
      total = log_add(total, log_choices + log_term(k));
      log_choices += std::log((order_ - k) / (k + 1));
    }
    return total;
  }

  /// The series is infinite, and must be in powers of whichever summand is the smaller, so the
  /// integral is cut where they are equal. Late terms alternate; their magnitudes bound the sum.
  double of_fractional_order() const {
    constexpr int kMostTerms = 1000;
    constexpr double kLogNegligible = -30;
    const double cut = sigma_ * sigma_ * (log_miss_ - log_hit_) + 0.5;
    double total = -kInfinity;
    double previous = -kInfinity;
    double log_choices = 0;
    for (int k = 0; k < kMostTerms; ++k) {
      const double rest = order_ - k;
      const double below = log_choices + log_term(k) + log_upper_tail((k - cut) / sigma_);
      const double above = log_choices + log_term(rest) + log_upper_tail((cut - rest) / sigma_);
      total = log_add(total, log_add(below, above));
      const double term = std::max(below, above);
      if (k > order_ && term < previous && term < total + kLogNegligible) return total;
      previous = term;
      log_choices += std::log(std::abs(rest) / (k + 1));
    }
    return kInfinity;
  }

 private:
  double log_term(double power) const {
    return power * log_hit_ + (order_ - power) * log_miss_ +
           power * (power - 1) / (2 * sigma_ * sigma_);
  }

  double log_hit_;
  double log_miss_;
  double sigma_;
  double order_;
};

}  // namespace

const std::vector<double>& gaussian_divergences() {
  static const std::vector<double> all = [] {
    std::vector<double> halves = orders();
    for (double& order : halves) order /= 2;
    return halves;
  }();
  return all;
}

std::vector<double> sampled_gaussian_divergences(double rate, double noise_multiplier) {
  // With much noise the moment is all but 1, and rounding must not make a round look free.
  constexpr double kRounding = 1e-15;
  std::vector<double> divergences;
  for (const double order : orders()) {
    const LogMoment moment(rate, noise_multiplier, order);
    const double value =
        order == std::floor(order) ? moment.of_whole_order() : moment.of_fractional_order();
    divergences.push_back(std::max(value, 0.0) / (order - 1) + kRounding);
  }
  return divergences;
}

double renyi_epsilon(const std::vector<double>& divergences, double scale, double delta) {
  double least = kInfinity;
  for (size_t i = 0; i < divergences.size(); ++i) {
    const double order = orders()[i];
    const double divergence = scale * divergences[i];
    // Then the total variation is within delta, by Bretagnolle and Huber's inequality.
    if (-std::expm1(-divergence) < delta * delta) return 0;
    least = std::min(least,
                     divergence + std::log1p(-1 / order) - std::log(delta * order) / (order - 1));
  }
  return std::max(least, 0.0);
}

}  // namespace hansa::privacy::internal
