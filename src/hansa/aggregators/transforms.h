// Aggregators that change a value's form at the clients, give it to another, and change the result
// back at the server. Each is weighted if `inner` is. The cohort streams.
#pragma once

#include <cstdint>

#include "hansa/aggregators/factory.h"

namespace hansa::aggregators {

/// Joins tensors of one numeric dtype and of known shapes into one vector. The state and the
/// measurements are those of `inner`.
Factory concatenated(const Factory& inner);

/// Gives `inner`, such as a secure sum, each float as the nearest int32 number of steps. One beyond
/// int32 takes the nearer end, and NaN is zero. The state is `<step_size,inner_agg_process>`, and
/// the measurements are `<deterministic_discretization>`, those of `inner`.
Factory discretized(double step, const Factory& inner);

// A rotation spreads a tensor's large elements over all, so that quantising it loses less. `inner`
// gets a float32 vector for each real tensor of known shape. All clients use one random rotation,
// which is new in each round. The state is `<inner state,int64[2]>`, the second being the seed.

/// Random signs, then the Walsh-Hadamard transform, `repeats` times. The measurements are `<hd>`.
/// A vector is padded to a power of two. If that is above `block`, a power of two or zero for none,
/// it is padded only to a multiple of `block`, and that many elements are mixed together.
Factory hadamard_rotated(const Factory& inner = sum(), int repeats = 1, int64_t block = 0);

/// Random phases, then the Fourier transform, which is slower. The measurements are `<dft>`. A
/// vector is padded to an even length.
Factory fourier_rotated(const Factory& inner = sum(), int repeats = 1);

}  // namespace hansa::aggregators
