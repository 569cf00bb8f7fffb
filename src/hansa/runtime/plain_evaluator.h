// A small, slow interpreter of the federated IR. It defines what a computation means, and the
// tests hold the compiler and the runtime to it.
#pragma once

#include <optional>

#include "hansa/runtime/runtime.h"

namespace hansa {

/// Evaluates every call as written, on one thread, with all clients' values in memory and the
/// engine's passes off. With the same seed and call number it draws the random numbers that
/// `Runtime::run` draws. Unlike that, it also computes, and fails on, what the result does not
/// need. It feeds no sinks and counts no traffic.
Value evaluate_plainly(const Computation& computation,
                       const std::optional<Value>& argument = std::nullopt,
                       const CallOptions& options = {}, uint64_t seed = 0);

}  // namespace hansa
