// Internal. Errors that say which setting asks for more memory than there is.
#pragma once

#include <new>

#include "hansa/run/algorithm.h"

namespace hansa::program {

/// Throws a `LimitError` if a round's copies of the model, or one batch, cannot fit in the memory
/// that the process may use. The system would grant the memory, and then kill the process.
void check_model_fits(const Setup& setup);
/// The same for the weights of an algorithm that has no model.
void check_weights_fit(const Setup& setup, int64_t bytes);

/// `weight_bytes` is zero if it is not known.
[[noreturn]] void fail_on_memory(const Setup& setup, int64_t weight_bytes);

/// If the error is about a tensor past the limit of its size, it gets the keys that set that.
void add_size_keys(const Setup& setup, Error& error);

/// Calls `body`, and turns a lack of memory into a `LimitError`. `algorithm` may be null.
template <typename Body>
decltype(auto) explaining_memory(const Setup& setup, const Algorithm* algorithm, const Body& body) {
  try {
    return body();
  } catch (Error& error) {
    if (algorithm != nullptr) add_size_keys(setup, error);
    throw;
  } catch (const std::bad_alloc&) {
    fail_on_memory(setup, setup.model ? bytes_of(setup.model->weights)
                          : algorithm ? bytes_of(type_of(algorithm->weights()))
                                      : 0);
  }
}

}  // namespace hansa::program
