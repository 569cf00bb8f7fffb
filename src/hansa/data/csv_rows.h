// Internal. CSV text, a row at a time.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct csv_parser;

namespace hansa::data::internal {

class CsvRows {
 public:
  /// Reads from byte `start`, which begins a line, of text that outlives this object. Unless
  /// `strict`, a quote out of place is taken as an ordinary character.
  CsvRows(std::string_view text, char delimiter, size_t start = 0, bool strict = true);

  /// Replaces `cells` with those of the next line that is not empty, or returns false. Throws a
  /// `ValueError` that starts with the line and the column.
  bool next(std::vector<std::string>& cells);

  /// The line, counted from 1, and the byte at which the last row began.
  int64_t line() const { return row_line_; }
  size_t offset() const { return row_offset_; }

 private:
  std::string_view text_;
  size_t position_;
  int64_t line_;
  int64_t row_line_ = 0;
  size_t row_offset_ = 0;
  std::unique_ptr<csv_parser, void (*)(csv_parser*)> parser_;
};

}  // namespace hansa::data::internal
