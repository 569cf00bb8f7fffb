// Gaussian noise that is fit for differential privacy.
#pragma once

#include <cstdint>
#include <optional>

#include "hansa/graph/builder.h"

namespace hansa::privacy {

/// Adds independent noise to each element of `x`, which is float32 or float64. `stddev` is a
/// scalar. Only the native engine runs it.
///
/// Each run takes a new ChaCha20 key from the operating system, so neither the graph nor the
/// runtime's seed tells anything about the noise.
///
/// A `seed` asks for a replay instead, and is written into the graph. The noise then depends on it,
/// and on what the runtime's other draws depend on: the runtime's seed, the call's number, the
/// client and the place in the program. If the int64 vector `label` is given, it depends on the
/// seed and the label alone.
Symbol add_noise(const Symbol& x, const Symbol& stddev, std::optional<uint64_t> seed = {},
                 const Symbol& label = {});

}  // namespace hansa::privacy
