// Internal. Numbers as spreadsheets write them, with either decimal mark and with digits in groups.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace hansa::data::internal {

/// The value of a cell such as "1.234,5", where `decimal` is '.' or ','.
std::optional<double> parse_local_number(std::string_view cell, char decimal);

/// Whether a cell is an amount with a unit, a date or a time, which would make a poor category.
bool looks_like_quantity(std::string_view cell);

/// Works out a file's decimal mark from its numbers, and refuses to guess.
class DecimalMark {
 public:
  /// If `given` is set, only numbers with that mark count as numbers.
  explicit DecimalMark(std::optional<char> given) : given_(given) {}

  /// Returns whether the cell is a number, and if so takes note of what it shows.
  bool add(std::string_view cell, const std::function<std::string()>& place);
  /// Adds what `other` has seen.
  void merge(const DecimalMark& other);
  /// Takes the mark that other files of the same folder show, unless this one shows its own.
  void fall_back_on(const DecimalMark& other);

  bool is_known() const { return given_ || !only_[0].empty() || !only_[1].empty(); }
  /// Throws a `ValueError` that names a cell, if the numbers disagree or could be read in two ways.
  char decide(char delimiter) const;

 private:
  std::optional<char> given_;
  // By mark, first '.' and then ',': "PLACE: CELL" for the first cell that can only have it as its
  // decimal mark, and for the first in which it may also part thousands; and whether any is
  // grouped.
  std::string only_[2];
  std::string doubtful_[2];
  bool has_groups_[2] = {false, false};
};

}  // namespace hansa::data::internal
