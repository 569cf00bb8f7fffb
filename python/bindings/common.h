// What every file of bindings includes: how Hansa's types cross to Python and back.
//
//   C++                                   Python
//   DType, Shape, Placement               numpy.dtype, list[int | None] | None, _core.Placement
//   Tensor                                numpy.ndarray, copied; strings are bytes objects
//   Type, Value, Runtime                  _core.Type, _core.Value, _core.Runtime
//   Expr, Traced, Computation             _core.Expr
//   GraphBuilder, Symbol, Symbols         _core.GraphBuilder, _core.Symbol, _core.Symbols
//   Iterative-, Measured-, AggregationProcess   (initialize, next), as _core.Expr
//   EstimationProcess                     (initialize, next, report)
//
// The package's `Type`, `Value` and `Computation` keep theirs in `_native`. Each `Error` becomes
// the exception of its kind in `hansa._errors`.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>

#include "bindings/casters.h"

namespace hansa::python {

using nb::literals::operator""_a;

/// For work that may take long: `nb::call_guard<Running>()`, or a local variable. While it lives,
/// the GIL is released, Ctrl-C stops the runtime, and floating point is in its default mode.
class Running {
 public:
  Running();
  ~Running();
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// A Python object that any thread may copy and drop without the GIL.
using Shared = std::shared_ptr<const nb::object>;
Shared share(nb::object object);

/// Throws the exception as an `Error`, which gathers context (such as the client) on its way out,
/// and becomes the same Python exception again. It needs the GIL.
[[noreturn]] void throw_as_error(nb::python_error& error);

/// Never returns. An interpreter that is ending unwinds any other thread that wants the GIL, which
/// C++'s frames do not survive; such a thread comes here instead.
[[noreturn]] void park_thread();

/// Calls `body`, which uses Python, from any thread.
template <typename Body>
auto with_python(const Body& body) {
  const nb::gil_scoped_acquire gil;
  if (!gil) throw ExecutionError("the Python interpreter is shutting down");
  try {
    return body();
  } catch (nb::python_error& error) {
    throw_as_error(error);
  } catch (const abi::__forced_unwind&) {
    park_thread();
  }
}

inline nb::bytes to_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }
inline std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
/// Bytes that are not UTF-8 are written as escapes.
nb::str to_text(std::string_view text);

}  // namespace hansa::python
