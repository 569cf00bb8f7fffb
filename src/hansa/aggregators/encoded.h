// Compression. A client encodes each tensor and sends only that; the server decodes it and adds it
// to a running total, in cohort order. The cohort streams.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "hansa/aggregators/factory.h"

namespace hansa::aggregators {

/// Works on a float32 or float64 vector of known length, which is not empty.
struct Encoder {
  std::function<Symbols(const Symbol& vector)> encode;
  /// `spec` is that of the vector.
  std::function<Symbol(const Symbols& encoded, const TensorSpec& spec)> decode;
};

// What these make of a vector that is not finite decodes to one that is not finite either. `bits`
// is from 1 to 16. They throw a `ValueError` for an argument out of range.

/// Rounds to 2^bits even levels from the smallest element to the largest, up or down at random so
/// that there is no bias (Suresh et al. 2017). It sends the packed levels and two numbers.
Encoder quantize(int bits = 8);

/// Rounds to the nearest multiple of `step`, from -2^(bits-1) to 2^(bits-1) - 1 steps. An element
/// beyond those takes the nearer end.
Encoder discretize(double step, int bits = 8);

/// Keeps the `fraction` of the elements, rounded up, that is largest in magnitude; the others
/// decode to zero. It sends their positions, and their values, as they are or through `values`.
Encoder keep_top_k(double fraction, const std::optional<Encoder>& values = {});

// Both take floating-point tensors of known shapes. One with `threshold` elements or fewer is sent
// as it is. The state has a `<>` for each tensor, and the measurements are `<>`.

Factory encoded_sum(const Encoder& encoder, int64_t threshold = 0);

/// The weighted mean. Unlike in a `mean` over an `encoded_sum`, the value is encoded before it is
/// weighted, so a fixed step does not depend on the weights. With no weight, the result is NaN.
Factory encoded_mean(const Encoder& encoder, int64_t threshold = 0);

}  // namespace hansa::aggregators
