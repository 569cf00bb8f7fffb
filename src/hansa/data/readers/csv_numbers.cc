#include "hansa/data/readers/csv_numbers.h"

#include <re2/re2.h>

#include <algorithm>

#include "hansa/data/cells.h"

namespace hansa::data::internal {
namespace {

constexpr char kMarks[] = {'.', ','};
constexpr std::string_view kMinusSign = "\xE2\x88\x92";

/// The length of the separator of thousands that `text` starts with, or zero.
size_t separator_length(std::string_view text, char decimal) {
  // After the other mark come a space, an apostrophe, and their typographic forms.
  for (const std::string_view separator :
       {decimal == '.' ? "," : ".", " ", "'", "\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x99"}) {
    if (text.starts_with(separator)) return separator.size();
  }
  return 0;
}

}  // namespace

std::optional<double> parse_local_number(std::string_view cell, char decimal) {
  if (decimal == '.' || cell.find('.') == cell.npos) {
    if (const std::optional<double> number = parse_number(cell)) return number;
  }
  std::string plain;
  if (cell.starts_with(kMinusSign) || cell.starts_with('-') || cell.starts_with('+')) {
    plain += cell.starts_with('+') ? '+' : '-';
    cell.remove_prefix(cell.starts_with(kMinusSign) ? kMinusSign.size() : 1);
  }
  const auto take_digits = [&] {
    const size_t count = std::min(cell.find_first_not_of("0123456789"), cell.size());
    plain += cell.substr(0, count);
    cell.remove_prefix(count);
    return count;
  };
  const bool starts_with_zero = cell.starts_with('0');
  const size_t leading = take_digits();
  while (const size_t length = separator_length(cell, decimal)) {
    cell.remove_prefix(length);
    if (starts_with_zero || leading < 1 || leading > 3 || take_digits() != 3) return std::nullopt;
  }
  if (cell.starts_with(decimal)) {
    plain += '.';
    cell.remove_prefix(1);
  }
  return parse_number(plain.append(cell));
}

bool looks_like_quantity(std::string_view cell) {
  static const RE2 pattern(
      R"([-+(]?(?:\p{Sc}|[A-Z]{3}\pZ)?\pZ?[-+]?\d[\d.,'\pZ]*(?:\p{Sc}|%|\)|-|\pZ[\pL°/²³]+)?)"
      R"(|\d{1,4}[-/.](?:\d{1,2}|\pL{3})[-/.]\d{1,4}.*|\d+:\d\d.*)");
  return RE2::FullMatch({cell.data(), cell.size()}, pattern);
}

bool DecimalMark::add(std::string_view cell, const std::function<std::string()>& place) {
  if (given_) return parse_local_number(cell, *given_).has_value();
  const std::optional<double> point = parse_local_number(cell, '.');
  const auto is_mark = [](char letter) { return letter == '.' || letter == ','; };
  if (std::none_of(cell.begin(), cell.end(), is_mark)) return point.has_value();
  const std::optional<double> comma = parse_local_number(cell, ',');
  if (!point && !comma) return false;
  const bool is_doubtful = point && comma;
  const int mark = is_doubtful ? cell.find(',') != cell.npos : comma.has_value();
  std::string& first = is_doubtful ? doubtful_[mark] : only_[mark];
  if (first.empty()) first = fmt::format("{}: {}", place(), quote_cell(cell));
  if (!is_doubtful && cell.find(kMarks[1 - mark]) != cell.npos) has_groups_[mark] = true;
  return true;
}

void DecimalMark::merge(const DecimalMark& other) {
  for (const int mark : {0, 1}) {
    if (only_[mark].empty()) only_[mark] = other.only_[mark];
    if (doubtful_[mark].empty()) doubtful_[mark] = other.doubtful_[mark];
    has_groups_[mark] = has_groups_[mark] || other.has_groups_[mark];
  }
}

void DecimalMark::fall_back_on(const DecimalMark& other) {
  if (is_known() || (!other.only_[0].empty() && !other.only_[1].empty())) return;
  std::copy_n(other.only_, 2, only_);
  std::copy_n(other.has_groups_, 2, has_groups_);
}

char DecimalMark::decide(char delimiter) const {
  if (given_) return *given_;
  if (!only_[0].empty() && !only_[1].empty()) {
    throw ValueError("{} has a decimal comma, but {} has a decimal point; use one of the two",
                     only_[1], only_[0]);
  }
  const int mark = only_[1].empty() ? 0 : 1;
  // Semicolons are the habit of the countries where a point parts thousands.
  const bool is_open = !is_known() && delimiter == ';' && !doubtful_[0].empty();
  if (is_open || (!doubtful_[1 - mark].empty() && !has_groups_[mark])) {
    const int doubt = is_open ? 0 : 1 - mark;
    throw ValueError(
        "{} is ambiguous: its {} may be the decimal mark, or may part thousands; set `decimal` to "
        "\".\" or \",\"",
        doubtful_[doubt], doubt == 0 ? "point" : "comma");
  }
  return kMarks[mark];
}

}  // namespace hansa::data::internal
