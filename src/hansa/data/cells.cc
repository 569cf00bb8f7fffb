#include "hansa/data/cells.h"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "hansa/base/suggest.h"
#include "hansa/tensor/dispatch.h"

namespace hansa::data::internal {
namespace {

constexpr auto kCellTypes = kRealTypes + TypeSet<bool>();

thread_local bool cells_are_hidden = false;

std::vector<size_t> matches(std::span<const std::string> names, std::string_view wanted) {
  std::vector<size_t> found;
  for (size_t index = 0; index < names.size(); ++index) {
    if (names[index] == wanted) found.push_back(index);
  }
  if (!found.empty()) return found;
  const std::string plain = lowercase(trim(wanted));
  for (size_t index = 0; index < names.size(); ++index) {
    if (lowercase(trim(names[index])) == plain) found.push_back(index);
  }
  return found;
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  const auto is_space = [](char letter) {
    return letter == ' ' || letter == '\t' || letter == '\n';
  };
  while (!text.empty()) {
    if (is_space(text.front())) {
      text.remove_prefix(1);
    } else if (is_space(text.back())) {
      text.remove_suffix(1);
    } else if (text.starts_with(kNoBreakSpace)) {
      text.remove_prefix(kNoBreakSpace.size());
    } else if (text.ends_with(kNoBreakSpace)) {
      text.remove_suffix(kNoBreakSpace.size());
    } else {
      break;
    }
  }
  return text;
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

std::string plain_spelling(const std::string& text) {
  const std::unique_ptr<uint8_t, void (*)(void*)> folded(
      utf8proc_NFKC_Casefold(reinterpret_cast<const uint8_t*>(text.c_str())), std::free);
  if (!folded || text.size() == 1) return text;
  std::string_view form = trim(reinterpret_cast<const char*>(folded.get()));
  if (form.ends_with('.')) form.remove_suffix(1);
  return std::string(form);
}

std::string quote(std::string_view text) {
  size_t end = std::min<size_t>(text.size(), 60);
  while (end > 0 && end < text.size() && !starts_character(text[end])) --end;
  return fmt::format("{:?}{}", text.substr(0, end), end < text.size() ? "..." : "");
}

std::string show_name(const std::string& name) {
  const std::string quoted = quote(name);
  const bool is_plain = !name.empty() && quoted == '"' + name + '"' && trim(name) == name &&
                        name.find(',') == std::string::npos;
  return is_plain ? name : quoted;
}

std::string quote_cell(std::string_view text) {
  return cells_are_hidden ? std::string(kHiddenCell) : quote(text);
}

HiddenCells::HiddenCells(bool hides)
    : outer_(std::exchange(cells_are_hidden, cells_are_hidden || hides)) {}
HiddenCells::~HiddenCells() { cells_are_hidden = outer_; }
bool HiddenCells::are_hidden() { return cells_are_hidden; }

std::vector<std::string_view> split_characters(std::string_view text) {
  std::vector<std::string_view> characters;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    for (end = begin + 1; end < text.size() && !starts_character(text[end]);) ++end;
    characters.push_back(text.substr(begin, end - begin));
  }
  return characters;
}

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(number)) {
    return std::nullopt;
  }
  return number;
}

bool marks_missing(std::string_view text) {
  if (text.size() > 4) return false;
  const std::string lower = lowercase(text);
  for (const std::string_view mark : {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"}) {
    if (lower == mark) return true;
  }
  return false;
}

size_t find_name(std::span<const std::string> names, std::string_view wanted) {
  const std::vector<size_t> found = matches(names, wanted);
  if (found.empty()) throw ValueError("there is no column '{}'{}", wanted, suggest(wanted, names));
  if (found.size() > 1) {
    throw ValueError("both column {} and column {} are called '{}'; rename one", found[0] + 1,
                     found[1] + 1, wanted);
  }
  return found.front();
}

bool has_name(std::span<const std::string> names, std::string_view wanted) {
  return !matches(names, wanted).empty();
}

std::vector<std::string> names_of(const Type& batch_type) {
  std::vector<std::string> names;
  for (const Field& field : batch_type.fields()) names.push_back(field.name);
  return names;
}

std::string text_at(const Column& column, int64_t row) {
  const Tensor& values = column.values;
  if (values.dtype() == DType::kString) return values.data<std::string>()[row];
  return dispatch(kCellTypes, values.dtype(), [&]<typename T>() -> std::string {
    const auto value = static_cast<Arithmetic<T>>(values.data<T>()[row]);
    if constexpr (std::is_integral_v<T>) {
      return std::to_string(+value);
    } else {
      return std::isnan(value) ? "" : fmt::format("{}", value + 0);
    }
  });
}

void numbers_at(const Column& column, int64_t row, std::span<double> numbers) {
  dispatch(kCellTypes, column.values.dtype(), [&]<typename T>() {
    const T* from = column.values.data<T>() + row * numbers.size();
    for (double& number : numbers)
      number = static_cast<double>(static_cast<Arithmetic<T>>(*from++));
  });
}

}  // namespace hansa::data::internal
