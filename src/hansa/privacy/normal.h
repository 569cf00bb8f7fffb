// Internal. The numerics that the accountants share.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>

namespace hansa::privacy::internal {

/// The chance that a standard normal is above `x`.
inline double upper_tail(double x) { return std::erfc(x / std::numbers::sqrt2) / 2; }

/// Its logarithm, also where the chance itself underflows.
inline double log_upper_tail(double x) {
  if (x < 35) return std::log(upper_tail(x));
  const double small = 1 / (x * x);
  return -x * x / 2 - std::log(x * std::sqrt(2 * std::numbers::pi)) +
         std::log1p(small * (-1 + small * (3 - 15 * small)));
}

/// log(e^a + e^b)
inline double log_add(double a, double b) {
  const double larger = std::max(a, b);
  return std::isinf(larger) ? larger : larger + std::log1p(std::exp(std::min(a, b) - larger));
}

/// The least number from zero up that passes, or infinity. Every larger number must pass too.
inline double least_passing(const std::function<bool(double)>& passes) {
  if (passes(0)) return 0;
  double low = 0;
  double high = 1;
  for (; std::isfinite(high) && !passes(high); high *= 2) low = high;
  for (double middle = (low + high) / 2; low < middle && middle < high; middle = (low + high) / 2)
    (passes(middle) ? high : low) = middle;
  return high;
}

}  // namespace hansa::privacy::internal
