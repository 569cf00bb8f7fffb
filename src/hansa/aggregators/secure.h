// Sums through the secure intrinsics, which take integers that are not negative. A simulation does
// the same arithmetic as a deployment, and adds no cryptography. The cohort streams.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "hansa/aggregators/factory.h"
#include "hansa/base/limits.h"

namespace hansa::aggregators {

/// An integer for integer values. For floating-point values, a double, or a process such as
/// `quantile_estimation`.
using SecureBound = std::variant<int64_t, double, EstimationProcess>;

struct SecureSumOptions {
  /// A float becomes one of 2^bits even levels between the bounds. From 1 to 32.
  int bits = 32;
  /// The largest cohort, if it is known. With the range it gives the sum's width, and clients send
  /// int32 rather than int64 if that holds it.
  std::optional<int64_t> most_clients;
};

/// The bits that hold a sum of `clients` numbers from 0 to `range`.
int secure_sum_width(uint64_t range, uint64_t clients);

/// Clips each element to the bounds, shifts it to start at zero, and sums securely. NaN counts as
/// zero. The tensors have one dtype. Both bounds are of one kind, and by default `lower` is minus
/// `upper`.
///
/// It never wraps. A width above 63 bits for `most_clients` is a `ValueError`. A round with more
/// clients than the width holds, or whose total the value's dtype does not hold, is an
/// `ExecutionError`.
///
/// One process is given each client's largest magnitude. Two are given its largest and its smallest
/// element. The state is `<>`, that of the one process, or a pair. The measurements are
/// `<secure_upper_clipped_count,secure_lower_clipped_count,secure_upper_threshold,
/// secure_lower_threshold>`; a client with a NaN is in both counts.
Factory secure_sum(const SecureBound& upper, const std::optional<SecureBound>& lower = {},
                   const SecureSumOptions& options = {});

/// The same sum as an operator, with 32 bits for a float. The bounds are at the server, and are two
/// tensors for all of the value's or two structs like it, of its dtypes.
Traced secure_quantized_sum(const Traced& value, const Traced& lower, const Traced& upper);

/// The sum of integers modulo `modulus`. If `symmetric`, it is modulo `2 * modulus - 1`, and lies
/// strictly between `-modulus` and `modulus`. The state and the measurements are `<>`.
Factory secure_modular_sum(int64_t modulus, bool symmetric = false);

}  // namespace hansa::aggregators
