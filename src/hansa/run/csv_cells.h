// Internal. The cells of the CSV files that Hansa writes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "hansa/run/round_result.h"

namespace hansa::program {

/// Nine digits, and all those of a whole number; empty if there is no value.
std::string number_cell(std::optional<double> value);

/// Whether it is nothing but a finite number, such as "-1".
bool is_number(std::string_view text);

/// Always in quotes. A spreadsheet would still run text that starts like a formula and is no
/// number, so that gets an apostrophe before it, and so does text that starts with one.
std::string text_cell(std::string_view text);
/// The text that `text_cell` was given, from the cell as a CSV reader gives it.
std::string_view cell_text(std::string_view cell);

/// A plain name as it is, and any other as `text_cell` writes it.
std::string header_cell(std::string_view name);

/// A comma and a cell for each metric's name, and for each one's value.
std::string header_cells(const Metrics& metrics);
std::string number_cells(const Metrics& metrics);

}  // namespace hansa::program
