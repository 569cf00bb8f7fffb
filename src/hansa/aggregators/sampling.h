// A uniform sample of the clients' values, without replacement and in random order. Each tensor
// gains a first axis, of `size` or of the number of clients if that is smaller. The cohort streams
// through a reservoir of `size` values, whose shapes must be known.
#pragma once

#include <cstdint>

#include "hansa/aggregators/factory.h"

namespace hansa::aggregators {

/// `{T}@CLIENTS -> T'@SERVER`
/// No client is drawn whose `left_out`, a `{bool}@CLIENTS`, is true.
Traced federated_sample(const Traced& value, int64_t size = 100,
                        const std::optional<Traced>& left_out = {});

/// The state is `<>`. The measurements are like the value, with an int64 for each tensor: the
/// number of clients at which it was not finite.
///
/// `with_metadata` makes the result `<random_seed,random_values,samples>`. The second holds the
/// int32 that each sample drew; the highest draws win. The seed is `[-1,-1]`, since the draws come
/// from the runtime's.
Factory reservoir_sampling(int64_t size, bool with_metadata = false);

}  // namespace hansa::aggregators
