#include "hansa/run/csv_cells.h"

#include <algorithm>
#include <cmath>

#include "hansa/base/format.h"
#include "hansa/data/cells.h"

namespace hansa::program {

std::string number_cell(std::optional<double> value) {
  if (!value) return "";
  if (std::isnan(*value)) return "nan";
  const bool whole = std::abs(*value) < 0x1p53 && *value == std::floor(*value);
  return whole ? fmt::format("{:.0f}", *value) : fmt::format("{:.9g}", *value);
}

bool is_number(std::string_view text) { return data::internal::parse_number(text).has_value(); }

std::string text_cell(std::string_view text) {
  constexpr std::string_view kLeads = "=+-@'\t\r\n";
  // Spreadsheets may drop spaces before they look for a formula.
  const size_t first = text.find_first_not_of(' ');
  const bool guarded =
      first < text.size() && kLeads.find(text[first]) < kLeads.size() && !is_number(text);
  std::string cell = guarded ? "\"'" : "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

std::string_view cell_text(std::string_view cell) {
  return cell.starts_with('\'') ? cell.substr(1) : cell;
}

std::string header_cell(std::string_view name) {
  const bool plain = std::ranges::all_of(name, [](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') || letter == '_';
  });
  return plain ? std::string(name) : text_cell(name);
}

std::string header_cells(const Metrics& metrics) {
  std::string text;
  for (const Metric& metric : metrics.entries) text += "," + header_cell(metric.name);
  return text;
}

std::string number_cells(const Metrics& metrics) {
  std::string text;
  for (const Metric& metric : metrics.entries) text += "," + number_cell(metric.value);
  return text;
}

}  // namespace hansa::program
