// Internal. What the statistics share.
#pragma once

#include <string_view>

#include "hansa/analytics/analytics.h"
#include "hansa/language/federated.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::limits {

/// Bins of a histogram, the capacity for heavy hitters, and the bytes of one.
inline constexpr int64_t kSketchSize = 10'000'000;

}  // namespace hansa::limits

namespace hansa::analytics::internal {

void check_count(std::string_view name, int64_t value, int64_t least, int64_t most);
/// An unset `max_per_client` is refused only with noise.
void check_contribution(const Contribution& contribution);

/// `dtype[?]*`
Type batches_of(DType dtype);
/// The first scalars of a sequence of tensors, or all of them, as a vector.
Symbol collect(const Symbols& sequence, std::optional<int64_t> most = {});

struct Counted {
  Symbol strings;
  /// int64
  Symbol counts;
};
/// The commonest strings, once they are cut to `max_bytes`.
Counted top_strings(const Symbol& strings, std::optional<int64_t> most,
                    std::optional<int64_t> max_bytes = {});

/// The int64 positions at which a boolean vector is true.
Symbol positions_of(const Symbol& mask);
/// For each of `size` positions, how many of `indices` name it, as int64.
Symbol tally(const Symbol& indices, int64_t size);
/// The counts as float64, with noise for that L2 sensitivity.
Symbol noisy(const Symbol& counts, const Contribution& contribution, double sensitivity);

/// Sums with `sum` what `at_client` makes of each client's data, and gives `at_server` of that.
Computation one_round(const Type& data, const std::function<Symbols(const Symbols&)>& at_client,
                      const std::function<Traced(const Traced&)>& sum,
                      const std::function<Symbols(const Symbols&)>& at_server);

}  // namespace hansa::analytics::internal
