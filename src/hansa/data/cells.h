// Internal. Single values of tables, and the text that stands for them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hansa/data/table.h"

namespace hansa::data::internal {

/// Without the spaces, no-break spaces, tabs and line breaks around it.
std::string_view trim(std::string_view text);
/// Only ASCII letters change.
std::string lowercase(std::string_view text);
/// For a message: in quotes, with control characters escaped, and cut short if it is long.
std::string quote(std::string_view text);
/// In quotes only if it would otherwise be hard to see, or could move a terminal's cursor.
std::string show_name(const std::string& name);

/// Whether a byte of UTF-8 is the first of a character.
constexpr bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }
std::vector<std::string_view> split_characters(std::string_view text);

/// A finite number such as "-1.5e3" or "+2", and nothing else.
std::optional<double> parse_number(std::string_view text);
/// Whether the text is empty, or is a usual mark for a missing value, such as "NA".
bool marks_missing(std::string_view text);

/// The index of `wanted` in `names`: the same name, else the only one that differs in no more than
/// letter case and padding. Throws a `ValueError` if there is none or several.
size_t find_name(std::span<const std::string> names, std::string_view wanted);
bool has_name(std::span<const std::string> names, std::string_view wanted);
std::vector<std::string> names_of(const Type& batch_type);

/// The only value of a row. A number is written in its shortest form, and NaN is empty.
std::string text_at(const Column& column, int64_t row);
/// Fills `numbers` with the values of a row of a numeric or boolean column, before any divisor.
void numbers_at(const Column& column, int64_t row, std::span<double> numbers);

}  // namespace hansa::data::internal
