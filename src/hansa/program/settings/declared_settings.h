// Internal. Reads the parameters of a declared part from its table.
#pragma once

#include "hansa/base/declaration.h"
#include "hansa/program/settings/setting.h"

namespace hansa::program {

/// The parameter's key or, in its absence, its default.
Setting setting_of(const Setting& table, const declared::Parameter& parameter);

/// It checks their kinds and bounds, and leaves the table's other keys alone.
declared::Values read_values(const Setting& table, const declared::Declaration& declaration);

}  // namespace hansa::program
