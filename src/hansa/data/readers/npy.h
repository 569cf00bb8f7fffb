// Internal. NumPy's format for one array.
#pragma once

#include <cstdint>
#include <functional>

#include "hansa/tensor/tensor.h"

namespace hansa::data::internal {

/// Fills a buffer with the next bytes of a file, or throws.
using ReadBytes = std::function<void(void* to, size_t count)>;

/// Reads a file of `size` bytes that holds real numbers, booleans or strings, in either byte order
/// and either order of axes. Throws a `ValueError` for anything else; pickled objects are never
/// read.
Tensor read_npy(uint64_t size, const ReadBytes& read);

}  // namespace hansa::data::internal
