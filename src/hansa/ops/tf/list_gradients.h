// Internal. The gradient of a list is a list as long, in which an item that is not set is zero.
#pragma once

#include <string_view>

#include "hansa/ops/elementwise.h"

namespace hansa::internal {

/// Empty for an op that has none.
GradientRule list_gradient(std::string_view op);

}  // namespace hansa::internal
