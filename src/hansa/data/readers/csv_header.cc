#include "hansa/data/readers/csv_header.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "hansa/data/cells.h"
#include "hansa/data/csv_rows.h"
#include "hansa/data/limits.h"
#include "hansa/data/readers/readers.h"

namespace hansa::data::internal {
namespace {

using Names = std::vector<std::string>;

struct Candidate {
  CsvHeader header;
  /// With the empty cells at the end.
  size_t width = 0;

  int64_t filled() const {
    return std::count_if(header.names.begin(), header.names.end(),
                         [](const std::string& name) { return !name.empty(); });
  }
  int64_t numbers() const {
    return std::count_if(header.names.begin(), header.names.end(),
                         [](const std::string& name) { return parse_number(name).has_value(); });
  }
};

/// The rows that are not blank among the first `lines` from `start`, and one more.
std::vector<Candidate> first_rows(std::string_view text, char delimiter, size_t start,
                                  int64_t lines) {
  std::vector<Candidate> found;
  CsvRows rows(text, delimiter, start, false);
  for (Names cells; rows.next(cells);) {
    Candidate row{{delimiter, rows.line(), rows.offset()}, cells.size()};
    for (const std::string& cell : cells) row.header.names.emplace_back(trim(cell));
    while (!row.header.names.empty() && row.header.names.back().empty())
      row.header.names.pop_back();
    if (row.header.names.empty()) continue;
    found.push_back(std::move(row));
    if (std::ssize(found) > lines) break;
  }
  return found;
}

size_t start_of_line(std::string_view text, int64_t line) {
  size_t start = 0;
  for (int64_t passed = 1; passed < line; ++passed) {
    start = text.find('\n', start) + 1;
    if (start == 0)
      throw ValueError("`header_line` is {}, but the file ends at line {}", line, passed);
  }
  return start;
}

}  // namespace

CsvHeader find_header(std::string_view text, const Source& source, const Roles& roles) {
  std::set<std::string> wanted;
  const Names labels = roles.targets         ? roles.targets->all_columns()
                       : roles.label.empty() ? usual_label_names()
                                             : Names{roles.label};
  for (const Names& names : {labels, Names{roles.client, roles.weight}, roles.features}) {
    for (const std::string& name : names) {
      if (!name.empty()) wanted.insert({lowercase(trim(name)), lowercase(trim(name)) + "_0"});
    }
  }
  const size_t start = start_of_line(text, source.header_line.value_or(1));
  const int64_t lines = source.header_line ? 1 : limits::kTitleLines + 1;

  std::vector<Candidate> best_rows;
  size_t best = 0;
  // A title may mention a column too, but it does not have the shape of the row below it.
  std::tuple<int64_t, bool, int64_t> best_score{-1, false, 0};
  std::exception_ptr failure;
  for (const char delimiter : source.delimiter ? std::string{*source.delimiter} : ",;\t|") {
    if (delimiter != ',' && !source.delimiter && text.find(delimiter) == text.npos) continue;
    std::vector<Candidate> rows;
    try {
      rows = first_rows(text, delimiter, start, lines);
    } catch (const LimitError&) {
      // With the wrong delimiter, a wide row is one huge cell.
      if (!failure) failure = std::current_exception();
    }
    bool is_best = false;
    for (size_t index = 0; index < std::min<size_t>(rows.size(), lines); ++index) {
      const Names& names = rows[index].header.names;
      std::set<std::string> matched;
      for (const std::string& name : names) {
        if (wanted.contains(lowercase(name))) matched.insert(lowercase(name));
      }
      const bool fits = index + 1 < rows.size() && rows[index + 1].width >= names.size() &&
                        rows[index + 1].header.names.size() <= names.size();
      const int64_t filled = rows[index].filled();
      // Where no name is known, a row of data must not win by having a cell more than the header.
      const std::tuple score(std::ssize(matched), matched.empty() ? filled > 1 : fits,
                             matched.empty() && rows[index].numbers() > 0 ? 0 : filled);
      if (score <= best_score) continue;
      best_score = score;
      best = index;
      is_best = true;
    }
    if (is_best) best_rows = std::move(rows);
  }
  if (failure && std::get<0>(best_score) < 1) std::rethrow_exception(failure);
  if (best_rows.empty())
    throw ValueError("the file is empty; expected a header and rows of examples");

  const Candidate& chosen = best_rows[best];
  if (std::get<0>(best_score) == 0 && 2 * chosen.numbers() >= chosen.filled()) {
    throw ValueError(
        "line {}: expected a header with the columns' names, such as '{}', got numbers; add a "
        "header, or set `header_line` if it is further down",
        chosen.header.line, roles.label.empty() ? "label" : roles.label);
  }
  for (size_t index = 0; index < best && std::get<0>(best_score) > 0; ++index) {
    const Candidate& above = best_rows[index];
    if (above.filled() >= std::max<int64_t>(chosen.filled(), 3) && above.numbers() > 0) {
      throw ValueError(
          "line {}: this looks like an example, but the header is below it on line {}; move the "
          "header up, or set `header_line` to skip what is above it",
          above.header.line, chosen.header.line);
    }
  }
  return chosen.header;
}

}  // namespace hansa::data::internal
