// An experiment's settings, for Python.
#pragma once

#include "bindings/common.h"
#include "hansa/program/settings/setting.h"

namespace hansa::python {

/// As dictionaries, lists, numbers and texts.
nb::object to_python(const program::Setting& setting);

}  // namespace hansa::python
