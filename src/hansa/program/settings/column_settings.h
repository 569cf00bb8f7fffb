// Internal. The keys of `[data]` that say what the columns are for.
#pragma once

#include <string>
#include <vector>

#include "hansa/data/source.h"
#include "hansa/program/settings/setting.h"

namespace hansa::program {

/// A string that is not empty.
const std::string& read_name(const Setting& setting);
/// Distinct strings, or whole numbers that stand for their digits.
std::vector<std::string> read_names(const Setting& list);

/// Reads `label_column`, `features`, `inputs`, `categorical` and `weight_column`.
void read_columns(const Setting& table, data::Roles& roles);

}  // namespace hansa::program
