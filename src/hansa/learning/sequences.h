// TensorFlow's dataset ops on a sequence in a graph.
#pragma once

#include <cstdint>

#include "hansa/local/symbols.h"

namespace hansa::learning {

Symbols repeated(const Symbols& sequence, int64_t times);
Symbols first_of(const Symbols& sequence, int64_t count);
/// The elements at even positions if `parity` is 0, and at odd ones if it is 1.
Symbols every_other(const Symbols& sequence, int64_t parity);
/// `size` examples at a time, as values of type `batch`. The last may be short.
Symbols batched(const Symbols& examples, int64_t size, const Type& batch);

/// `batch` without the first axis of each tensor. Throws a `ValueError` if one has none.
Type example_type(const Type& batch);

}  // namespace hansa::learning
