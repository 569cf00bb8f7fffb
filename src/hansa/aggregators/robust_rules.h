// Rules that withstand a minority of clients who send anything at all.
//
// They need the whole cohort at the server. For n clients of d elements, the server holds 2 n d of
// them, and for a while up to 3 n times the largest tensor more.
//
// Each takes floating-point tensors of known shapes, and a weight. It leaves out a client whose
// weight is not above zero or whose value is not finite, and treats the others alike. With too few
// left, the result is NaN. The state is `<>`, and the measurements are `<used_count=int32>`, the
// number left. `without_weights` makes an unweighted factory of one.
#pragma once

#include <cstdint>

#include "hansa/aggregators/factory.h"

namespace hansa::aggregators {

/// The median of each element (Yin et al. 2018), which is the mean of the middle two of an even
/// number. It takes time in d n log n.
Factory median();

/// For each element, drops `floor(fraction * n)` values from each end and takes the mean of the
/// rest (Yin et al. 2018). `fraction` is at least 0 and below 0.5. It takes time in d n log n.
Factory trimmed_mean(double fraction);

/// Krum (Blanchard et al. 2017). A client's score is the sum of its squared distances to the
/// `n - byzantine - 2` nearest others. The result is the mean of the `selected` clients with the
/// lowest scores. It needs `n >= 2 * byzantine + 3` and `n >= byzantine + selected`, and takes time
/// in d n^2 and room for a few matrices of n^2.
Factory krum(int64_t byzantine, int64_t selected = 1);

}  // namespace hansa::aggregators
