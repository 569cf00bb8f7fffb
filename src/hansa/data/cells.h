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
/// What is left once letter case, Unicode form and a final full stop are set aside. A single letter
/// stays as it is, since "a" and "A" are classes of their own in handwriting.
std::string plain_spelling(const std::string& text);
/// For a message: in quotes, with control characters escaped, and cut short if it is long.
std::string quote(std::string_view text);
/// In quotes only if it would otherwise be hard to see, or could move a terminal's cursor.
std::string show_name(const std::string& name);
/// The same for a cell, or `kHiddenCell` where cells are hidden.
std::string quote_cell(std::string_view text);
inline constexpr std::string_view kHiddenCell = "<private>";

/// If `hides`, this thread's messages give only the places of cells for as long as it lives.
class HiddenCells {
 public:
  explicit HiddenCells(bool hides = true);
  ~HiddenCells();
  HiddenCells(const HiddenCells&) = delete;
  HiddenCells& operator=(const HiddenCells&) = delete;

  static bool are_hidden();

 private:
  bool outer_;
};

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
