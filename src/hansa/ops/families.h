// Internal. The built-in ops, by the file that defines them.
#pragma once

#include <span>
#include <string_view>

#include "hansa/graph/op.h"

namespace hansa::internal {

/// The ops of the file `NAME_ops.cc`.
struct OpFamily {
  std::string_view name;
  void (*add_to)(OpRegistry& ops);
};

std::span<const OpFamily> op_families();

}  // namespace hansa::internal
