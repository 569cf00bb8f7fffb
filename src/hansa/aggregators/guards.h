// What a client sends beside its update, such as batch norm's statistics, must be as
// well protected as the update. It cannot share the update's aggregator, whose bounds and state are
// for other magnitudes. So it gets one that has the same guards, and needs no state.
#pragma once

#include "hansa/aggregators/factory.h"

namespace hansa::aggregators {

struct Guards {
  /// It has a secure sum.
  bool secure = false;
  /// It looks at the whole cohort, as a robust rule does.
  bool whole_cohort = false;
  /// It clips or zeroes.
  bool limits = false;
};

/// They are read from the computation, so they are found behind any wrapper.
Guards guards_of(const AggregationProcess& process);

/// A secure sum of floats that needs no bounds. Each is sent as a multiple of 2^-56, and is clipped
/// at 2^64. The state and the measurements are `<>`.
Factory wide_secure_sum();

/// Weighted, with the state of `mean()`, and that itself if there are no guards.
///
/// - For `whole_cohort`, it is the median.
/// - For `secure`, every sum is secure.
/// - For `limits`, each tensor is scaled down to about twice the size that it has at the median
///   client that changes it, and zeroed if it is 256 times larger still. If at most half of the
///   clients change it, it is never zeroed, and that bound is kept within 1 to 256 times the
///   largest bound of the tensors that most change, or of 1. That takes a second stage, until which
///   the clients keep their values.
Factory guarded_mean(const Guards& guards);

}  // namespace hansa::aggregators
