#include "hansa/privacy/loss_distribution.h"

#include <bit>
#include <limits>

#include "hansa/privacy/normal.h"

namespace hansa::privacy::internal {
namespace {

using Complex = std::complex<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// Outputs past so many standard deviations count as an infinite loss, and have this chance at
/// most.
constexpr double kReach = 10;
constexpr double kChancePastReach = 1e-23;
/// The step of published figures. Every step is this times a power of two.
constexpr double kLeastStep = 1e-4;
constexpr double kMostPoints = 1 << 19;

/// The chance that a standard normal is between the two.
double chance_between(double low, double high) {
  return low > 0 ? upper_tail(low) - upper_tail(high) : upper_tail(-high) - upper_tail(-low);
}

/// In place. The size is a power of two, and `roots` are the first half of its roots of unity.
void fourier_transform(std::vector<Complex>& values, const std::vector<Complex>& roots) {
  const size_t size = values.size();
  for (size_t i = 1, reversed = 0; i < size; ++i) {
    size_t bit = size / 2;
    for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
    reversed ^= bit;
    if (i < reversed) std::swap(values[i], values[reversed]);
  }
  for (size_t half = 1; half < size; half *= 2) {
    const size_t stride = size / (2 * half);
    for (size_t first = 0; first < size; first += 2 * half) {
      for (size_t i = 0; i < half; ++i) {
        const Complex turned = values[first + half + i] * roots[i * stride];
        values[first + half + i] = values[first + i] - turned;
        values[first + i] += turned;
      }
    }
  }
}

/// Tilts in both directions, from far below to far above one over the width of `masses`.
std::vector<std::pair<double, double>> log_moments(int64_t first,
                                                   const std::vector<double>& masses) {
  std::vector<std::pair<double, double>> moments;
  const auto width = static_cast<double>(masses.size());
  for (double tilt = 512 / width; tilt > 0.1 / kMostPoints; tilt /= 1.5) {
    const double factor = std::exp(-tilt);
    // Each sum is relative to the end that the tilt favours, so that it cannot overflow.
    double upward = 0;
    double downward = 0;
    for (size_t i = 0; i < masses.size(); ++i) {
      upward = upward * factor + masses[i];
      downward = downward * factor + masses[masses.size() - 1 - i];
    }
    const auto lowest = static_cast<double>(first);
    moments.emplace_back(tilt, std::log(upward) + tilt * (lowest + width - 1));
    moments.emplace_back(-tilt, std::log(downward) - tilt * lowest);
  }
  return moments;
}

/// In steps.
struct Window {
  double low = -kInfinity;
  double high = kInfinity;
};

/// By Chernoff's bound, the total loss is past each end with a chance below `tail`.
Window find_window(const std::vector<std::pair<double, double>>& moments, double rounds,
                   double tail) {
  Window window;
  for (const auto& [tilt, log_moment] : moments) {
    const double edge = (rounds * log_moment - std::log(tail)) / tilt;
    if (tilt > 0) {
      window.high = std::min(window.high, std::ceil(edge));
    } else {
      window.low = std::max(window.low, std::floor(edge));
    }
  }
  return window;
}

/// Solves delta = E[max(0, 1 - exp(epsilon - loss))], walking down from the largest loss.
template <typename Mass>
double solve_epsilon(const Mass& mass_at, const Window& window, double step, double delta) {
  const double decay = std::exp(-step);
  double above = 0;
  double discounted = 0;
  const auto lowest = static_cast<int64_t>(std::max(window.low, 0.0));
  for (auto point = static_cast<int64_t>(window.high); point > lowest; --point) {
    const double mass = std::max(mass_at(point), 0.0);
    above += mass;
    discounted += mass;
    if (above - discounted * decay > delta)
      return static_cast<double>(point) * step + std::log((above - delta) / discounted);
    discounted *= decay;
  }
  return static_cast<double>(lowest) * step;
}

}  // namespace

LossDistribution::LossDistribution(double rate, double noise_multiplier)
    : rate_(rate), sigma_(noise_multiplier), finest_step_(kLeastStep) {
  constexpr double kSpacing = 1.0 / 16;
  double mean_square = 0;
  for (int i = -128; i <= 128; ++i) {
    const double z = i * kSpacing;
    const double weight = kSpacing * std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
    mean_square += weight * ((1 - rate) * std::pow(loss_at(sigma_ * z), 2) +
                             rate * std::pow(loss_at(1 + sigma_ * z), 2));
  }
  // The grid adds at most a quarter of a squared step to the variance of a round's loss.
  const double range = loss_at(1 + kReach * sigma_) - std::log1p(-rate);
  while (32 * finest_step_ < std::sqrt(mean_square) || range > finest_step_ * kMostPoints / 2)
    finest_step_ *= 2;
}

double LossDistribution::loss_at(double output) const {
  return log_add(std::log1p(-rate_), std::log(rate_) + (output - 0.5) / (sigma_ * sigma_));
}

double LossDistribution::output_at(double loss) const {
  const double excess = loss - std::log1p(-rate_);
  if (excess <= 0) return -kInfinity;
  return 0.5 + sigma_ * sigma_ * (loss + std::log(-std::expm1(-excess)) - std::log(rate_));
}

const LossDistribution::Grid& LossDistribution::grid(double step) {
  if (const auto found = grids_.find(step); found != grids_.end()) return found->second;
  const auto first = static_cast<int64_t>(std::floor(std::log1p(-rate_) / step));
  const auto last = static_cast<int64_t>(std::ceil(loss_at(1 + kReach * sigma_) / step));
  Grid both = {Losses{first, std::vector<double>(last - first + 1)},
               Losses{-last, std::vector<double>(last - first + 1)}};
  // Shares the chance `own` of a loss from `least` to a step above it between those two ends, so
  // that the chance `other` of the same outputs under the other hypothesis stays as it is.
  const auto share = [&](Losses& losses, int64_t least, double own, double other) {
    const double excess = own - std::exp(std::log(other) + static_cast<double>(least) * step);
    const double upper = std::clamp(excess / -std::expm1(-step), 0.0, own);
    losses.masses[least - losses.first] += own - upper;
    losses.masses[least - losses.first + 1] += upper;
  };
  double low = -kInfinity;
  for (int64_t point = first; point < last; ++point) {
    const double high = output_at(static_cast<double>(point + 1) * step);
    const double without = std::max(chance_between(low / sigma_, high / sigma_), 0.0);
    const double shifted = std::max(chance_between((low - 1) / sigma_, (high - 1) / sigma_), 0.0);
    const double with = (1 - rate_) * without + rate_ * shifted;
    share(both[0], point, with, without);
    share(both[1], -point - 1, without, with);
    low = high;
  }
  for (Losses& losses : both) losses.moments = log_moments(losses.first, losses.masses);
  return grids_[step] = std::move(both);
}

void LossDistribution::prepare_spectra(double step, size_t size) {
  if (step == spectra_step_ && roots_.size() == size / 2) return;
  spectra_step_ = step;
  roots_.resize(size / 2);
  for (size_t i = 0; i < roots_.size(); ++i)
    roots_[i] = std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(i) / size);
  for (size_t side = 0; side < 2; ++side) {
    const Losses& losses = grid(step)[side];
    Numbers& spectrum = log_spectra_[side] = Numbers(size);
    for (size_t i = 0; i < losses.masses.size(); ++i)
      spectrum[(losses.first + i) % size] += losses.masses[i];
    fourier_transform(spectrum, roots_);
    spectrum.resize(size / 2 + 1);
    for (Complex& value : spectrum) value = {std::log(std::abs(value)), std::arg(value)};
  }
}

double LossDistribution::epsilon(double rounds, double delta) {
  const double tail = delta * 1e-4;
  // A power multiplies the rounding errors of the transform.
  const double rounding = 1e-15 * (rounds + 100);
  const double spare = delta - 2 * tail - rounds * kChancePastReach - rounding;
  if (spare <= 0) return kInfinity;

  double step = finest_step_;
  std::array<Window, 2> windows;
  double width = 0;
  for (;; step *= 2) {
    const Grid& both = grid(step);
    width = 2;
    for (size_t side = 0; side < 2; ++side) {
      windows[side] = find_window(both[side].moments, rounds, tail);
      width = std::max(width, windows[side].high - windows[side].low + 1);
    }
    if (width <= kMostPoints) break;
    if (both[0].masses.size() <= 3) return kInfinity;
  }
  const size_t size = std::bit_ceil(static_cast<size_t>(width));
  prepare_spectra(step, size);

  // Both distributions are real, so one transform gives one as its real part and the other as its
  // imaginary part. Reversing the frequencies makes it the inverse transform.
  const auto power = [&](size_t side, size_t frequency) {
    const Complex exponent = rounds * log_spectra_[side][frequency];
    return exponent.real() < -50 ? Complex() : std::exp(exponent) / static_cast<double>(size);
  };
  Numbers masses(size);
  for (size_t frequency = 0; frequency <= size / 2; ++frequency) {
    const Complex a = power(0, frequency);
    const Complex b = power(1, frequency);
    masses[frequency] = {a.real() + b.imag(), b.real() - a.imag()};
    masses[(size - frequency) % size] = {a.real() - b.imag(), a.imag() + b.real()};
  }
  fourier_transform(masses, roots_);
  return std::max(solve_epsilon([&](size_t point) { return masses[point % size].real(); },
                                windows[0], step, spare),
                  solve_epsilon([&](size_t point) { return masses[point % size].imag(); },
                                windows[1], step, spare));
}

}  // namespace hansa::privacy::internal
