#include "hansa/data/csv_rows.h"

#include <csv.h>

#include <algorithm>
#include <new>

#include "hansa/base/error.h"
#include "hansa/data/limits.h"

namespace hansa::data::internal {
namespace {

struct Row {
  std::vector<std::string>& cells;
  size_t size = 0;
  bool is_done = false;
};

void add_cell(void* bytes, size_t size, void* data) {
  Row& row = *static_cast<Row*>(data);
  // The strings of the row before are used again, which saves allocating them.
  if (row.size == row.cells.size()) row.cells.emplace_back();
  row.cells[row.size++] = std::string_view(static_cast<const char*>(bytes), size);
}

void end_row(int /*terminator*/, void* data) { static_cast<Row*>(data)->is_done = true; }

void free_parser(csv_parser* parser) {
  csv_free(parser);
  delete parser;
}

}  // namespace

CsvRows::CsvRows(std::string_view text, char delimiter, size_t start, bool strict)
    : text_(text),
      position_(start),
      line_(1 + std::count(text.begin(), text.begin() + start, '\n')),
      parser_(new csv_parser(), free_parser) {
  csv_init(parser_.get(), strict ? CSV_STRICT | CSV_STRICT_FINI : 0);
  csv_set_delim(parser_.get(), delimiter);
  csv_set_blk_size(parser_.get(), 1 << 10);
}

bool CsvRows::next(std::vector<std::string>& cells) {
  // The parser is given at most a line at a time, so that its place and its limits can be checked.
  constexpr size_t kPiece = 1 << 16;
  Row row{cells};
  const auto place = [&] { return fmt::format("line {}, column {}", row_line_, row.size + 1); };
  for (bool has_begun = false; !row.is_done && position_ < text_.size();) {
    std::string_view piece = text_.substr(position_, kPiece);
    if (const size_t end = piece.find('\n'); end != piece.npos) piece = piece.substr(0, end + 1);
    if (!has_begun) {
      row_line_ = line_;
      row_offset_ = position_;
    }
    if (csv_parse(parser_.get(), piece.data(), piece.size(), add_cell, end_row, &row) <
        piece.size()) {
      if (csv_error(parser_.get()) != CSV_EPARSE) throw std::bad_alloc();
      throw ValueError(
          "{}: a quote is out of place; put the whole cell in quotes, and double those within it",
          place());
    }
    has_begun = row.size > 0 || parser_->quoted != 0 || parser_->entry_pos > 0;
    position_ += piece.size();
    line_ += piece.ends_with('\n');
    if (row.size > limits::kColumns) {
      throw LimitError("line {}: there are more than the limit of {} columns", row_line_,
                       limits::kColumns);
    }
    if (parser_->entry_pos > limits::kCellBytes) {
      throw LimitError("{}: the cell is longer than the limit of {} MiB{}", place(),
                       limits::kCellBytes >> 20,
                       parser_->quoted != 0 ? "; is its closing quote missing?" : "");
    }
  }
  if (!row.is_done && csv_fini(parser_.get(), add_cell, end_row, &row) != 0) {
    throw ValueError("{}: the quote that opens the cell is never closed", place());
  }
  cells.resize(row.size);
  return row.is_done;
}

}  // namespace hansa::data::internal
