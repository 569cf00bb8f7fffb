// Between NumPy's arrays and tensors. All of these need the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include "hansa/types/value.h"

namespace hansa::python {

namespace nb = nanobind;

DType dtype_from_python(nb::handle dtype);
nb::object dtype_to_python(DType dtype);
/// Takes an array or a NumPy scalar. If `borrow` is set, the tensor may use the array's memory, and
/// then the caller keeps the array alive for as long as any copy of the tensor is in use.
Tensor tensor_from_python(nb::handle array, bool borrow = false);
/// The array takes over the elements if no other tensor shares them.
nb::object tensor_to_python(Tensor tensor);
/// Arrays for tensors, lists for structs and for clients, and `_core.Value` for sequences.
nb::object value_to_python(Value value);

}  // namespace hansa::python
