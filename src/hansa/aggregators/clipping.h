// Aggregators that limit each client's norm before another takes the value. The cohort streams.
#pragma once

#include <variant>

#include "hansa/aggregators/factory.h"

namespace hansa::aggregators {

/// A positive number, or a process such as `quantile_estimation`. A round uses what the process
/// reports, and then gives it the clients' norms.
using NormBound = std::variant<double, EstimationProcess>;

enum class Norm { kL1, kL2, kMaximum };

/// Whether the exact count of changed clients is measured around privacy noise. Epsilon does not
/// cover it.
enum class PrivateCount { kHidden, kDiagnostic };

// Both take floating-point tensors, whose norm is that of all elements together. A value whose norm
// is not finite as a float32 counts as too large, and becomes zeros. Both are weighted if `inner`
// is, and the weight stays as it was. `count_sum` is unweighted, and adds up int32 flags.

/// Scales a value down to the bound, in L2 norm. The state is
/// `<clipping_norm,inner_agg,clipped_count_agg>`, and the measurements are
/// `<clipping,clipping_norm,clipped_count>`, of which the first are those of `inner`.
Factory clipping(const NormBound& bound, const Factory& inner,
                 const Factory& count_sum = flag_sum(), PrivateCount count = PrivateCount::kHidden);

/// Replaces a value above the bound with zeros. The state is
/// `<zeroing_norm,inner_agg,zeroed_count_agg>`, and the measurements are
/// `<zeroing,zeroing_norm,zeroed_count>`.
Factory zeroing(const NormBound& bound, const Factory& inner, Norm norm = Norm::kMaximum,
                const Factory& count_sum = flag_sum(), PrivateCount count = PrivateCount::kHidden);

}  // namespace hansa::aggregators
