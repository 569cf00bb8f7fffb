// Range checks on hyperparameters. Each throws a `ValueError` that names the setting.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

#include "hansa/base/error.h"

namespace hansa::learning {

/// That it is a float32 of at least zero.
inline void check_non_negative(std::string_view name, double value) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  if (!(value >= 0 && value <= kLargest))
    throw ValueError("{} must be from 0 to {}, got {}", name, kLargest, value);
}

inline void check_positive(std::string_view name, double value) {
  check_non_negative(name, value);
  if (static_cast<float>(value) == 0) throw ValueError("{} must be above 0, got {}", name, value);
}

inline void check_fraction(std::string_view name, double value) {
  if (!(value >= 0 && static_cast<float>(value) < 1))
    throw ValueError("{} must be at least 0 and below 1, got {}", name, value);
}

inline void check_count(std::string_view name, int64_t value) {
  if (value < 1) throw ValueError("{} must be at least 1, got {}", name, value);
}

}  // namespace hansa::learning
