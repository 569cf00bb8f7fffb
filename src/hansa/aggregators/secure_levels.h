// Internal. The arithmetic of a secure sum: from bounded numbers to levels that count from zero,
// and back.
#pragma once

#include "hansa/language/traced.h"

namespace hansa::aggregators::internal {

struct Levels {
  /// Of a float's level.
  int float_bits = 32;
  /// Of any level.
  int bits = 32;
  /// Of what is sent and summed: int32 or int64.
  DType dtype = DType::kInt64;
};

/// `bounds` is `<lower,upper>@SERVER`. Each is a tensor, or a struct like the value.
Traced sum_of_levels(const Traced& value, const Traced& bounds, const Levels& levels);

}  // namespace hansa::aggregators::internal
