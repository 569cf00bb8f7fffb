// Internal. Errors that say which setting asks for more memory than there is.
#pragma once

#include <new>

#include "hansa/run/algorithm.h"

namespace hansa::program {

/// Throws a `LimitError` if a round's copies of the model cannot fit in the machine. The system
/// would grant the memory, and then kill the process.
void check_model_fits(const Setup& setup);

[[noreturn]] void fail_on_memory(const Setup& setup);

/// Calls `body`, and turns a lack of memory into a `LimitError`.
template <typename Body>
decltype(auto) explaining_memory(const Setup& setup, const Body& body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    fail_on_memory(setup);
  }
}

}  // namespace hansa::program
