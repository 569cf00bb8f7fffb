// How the parameters of a declared part cross from Python, as a dict by name.
#pragma once

#include <nanobind/stl/variant.h>

#include "bindings/common.h"
#include "hansa/base/declaration.h"

namespace hansa::python {

/// `given`, with the defaults. It takes NumPy's scalars too, and `None` stands for the default.
declared::Values values_of(const declared::Declaration& declaration, const nb::dict& given);

using Defaults = std::vector<std::pair<std::string, std::optional<declared::Scalar>>>;
/// Each parameter's, in order.
Defaults defaults_of(const declared::Declaration& declaration);

}  // namespace hansa::python
