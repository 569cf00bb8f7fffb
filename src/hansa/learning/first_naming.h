// Internal. Files of version 1 keep a weight from PyTorch laid out, under a name that says how,
// such as "features.0.weight@32x3x25:210" for the runs 32, 3 and 25 in the order 2, 1, 0.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "hansa/tensor/tensor.h"

namespace hansa::learning {

/// PyTorch's name, and a vector of the elements in PyTorch's order; nothing for any other name.
/// Throws a `ValueError` if the name does not fit the tensor.
std::optional<std::pair<std::string, Tensor>> from_first_naming(const std::string& name,
                                                                const Tensor& stored);

}  // namespace hansa::learning
