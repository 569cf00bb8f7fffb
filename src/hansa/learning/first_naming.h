// Internal. Files of version 1 keep a weight from PyTorch laid out, under a name that says how,
// such as "features.0.weight@32x3x25:210" for the runs 32, 3 and 25 in the order 2, 1, 0.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "hansa/tensor/tensor.h"

namespace hansa::learning {

/// The shape that is wanted for the tensor of PyTorch's name, or nothing if there is no such
/// tensor.
using WantedShape = std::function<std::optional<Shape>(const std::string& name)>;

/// PyTorch's name, and the tensor in PyTorch's layout; nothing for a name of another form, or one
/// that is not wanted. Throws a `ValueError` if the tensor does not fit its name or that shape.
std::optional<std::pair<std::string, Tensor>> from_first_naming(const std::string& name,
                                                                const Tensor& stored,
                                                                const WantedShape& wanted);

}  // namespace hansa::learning
