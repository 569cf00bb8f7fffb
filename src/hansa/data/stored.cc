#include "hansa/data/stored.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "hansa/data/cells.h"
#include "hansa/data/fields.h"
#include "hansa/tensor/convert.h"

namespace hansa::data::internal {
namespace {

/// It holds every integer of 64 bits.
using Number = long double;
using Rows = std::span<const int64_t>;

constexpr auto kCellTypes = kRealTypes + TypeSet<bool>();
constexpr Number kGap = std::numeric_limits<Number>::quiet_NaN();
/// Past this, an integer that has been a double may have been rounded.
constexpr Number kExactInDouble = 0x1p53;

int64_t width_of(const Column& column) { return column.values.shape().slice(1).elements(); }

std::optional<Number> number_in(const std::string& text, std::span<const std::string> classes) {
  if (const auto named = std::ranges::find(classes, text); named != classes.end())
    return named - classes.begin();
  if (const std::optional<double> number = parse_number(text)) return number;
  if (marks_missing(text)) return kGap;
  const std::string word = lowercase(text);
  if (word == "yes" || word == "true") return 1;
  if (word == "no" || word == "false") return 0;
  return std::nullopt;
}

void read_row(const Column& column, int64_t row, std::span<const std::string> classes,
              std::span<Number> numbers) {
  if (column.values.dtype() != DType::kString) {
    dispatch(kCellTypes, column.values.dtype(), [&]<typename T>() {
      const T* from = column.values.data<T>() + row * numbers.size();
      for (Number& number : numbers) number = static_cast<Arithmetic<T>>(*from++);
    });
    return;
  }
  const std::string* text = column.values.data<std::string>() + row * numbers.size();
  for (Number& number : numbers) {
    const std::optional<Number> found = number_in(*text, classes);
    if (!found) {
      throw ValueError("{}: expected a number{}, got {}", column.place(row),
                       classes.empty() ? "" : " or one of the `classes`", quote_cell(*text));
    }
    number = *found;
    ++text;
  }
}

template <typename T>
bool holds(Number number, bool was_exact) {
  if constexpr (std::is_integral_v<T>) {
    return number >= std::numeric_limits<T>::lowest() && number <= std::numeric_limits<T>::max() &&
           (was_exact || (number == std::floor(number) && std::abs(number) < kExactInDouble));
  } else {
    return std::isfinite(static_cast<Arithmetic<T>>(convert<T>(number)));
  }
}

[[noreturn]] void fail_to_hold(const Column& column, int64_t row, DType dtype, Number number) {
  const std::string expected = dtype == DType::kBool ? "0 or 1"
                               : is_integer(dtype)
                                   ? fmt::format("a whole number that {} can hold", dtype)
                                   : fmt::format("a finite number that {} can hold", dtype);
  throw ValueError("{}: expected {}{}", column.place(row), expected,
                   HiddenCells::are_hidden() ? "" : fmt::format(", got {}", double(number)));
}

/// Writes row `r` at `r * stride + offset`.
void copy_numbers(const Column& column, Rows rows, const StoredRules& rules, Tensor& to,
                  int64_t stride, int64_t offset) {
  std::vector<Number> numbers(width_of(column));
  const bool was_exact = is_integer(column.values.dtype());
  dispatch(kCellTypes, to.dtype(), [&]<typename T>() {
    for (const int64_t row : rows) {
      read_row(column, row, rules.classes, numbers);
      T* next = to.mutable_data<T>() + row * stride + offset;
      for (Number number : numbers) {
        if (std::isnan(number)) {
          if (!rules.fills_gaps)
            throw ValueError("{}: a value is missing; {}", column.place(row), rules.remedy);
          number = 0;
        }
        if (!holds<T>(number, was_exact)) fail_to_hold(column, row, to.dtype(), number);
        *next++ = convert<T>(number);
      }
    }
  });
}

bool is_all_finite(const Column& column, Rows rows) {
  if (!is_floating(column.values.dtype())) return true;
  const int64_t width = width_of(column);
  return dispatch(kFloatingTypes, column.values.dtype(), [&]<typename T>() {
    return std::ranges::all_of(rows, [&](int64_t row) {
      return std::ranges::all_of(
          column.values.values<T>().subspan(row * width, width),
          [](T value) { return std::isfinite(static_cast<Arithmetic<T>>(value)); });
    });
  });
}

}  // namespace

Tensor take_stored(std::span<const Column* const> columns, Rows rows, DType dtype,
                   const Shape& shape, const StoredRules& rules) {
  const Column& first = *columns.front();
  int64_t width = 0;
  for (const Column* column : columns) {
    width += width_of(*column);
    const DType own = column->values.dtype();
    const bool fits =
        own == DType::kString || (dtype != DType::kString && (is_real(own) || own == DType::kBool));
    if (!fits) {
      throw ValueError("{}: expected {} in '{}', got {}", column->origin,
                       dtype == DType::kString ? "text" : "real numbers", column->name, own);
    }
  }
  const Shape found = columns.size() == 1 ? first.values.shape().slice(1) : Shape{width};
  if (!is_stored_as(found, shape)) {
    throw ValueError("{}: expected examples of shape {} in '{}'{}, got the shape {}", first.origin,
                     shape, first.name, columns.size() == 1 ? "" : " and the columns beside it",
                     found);
  }
  const Shape whole = Shape{first.values.shape()[0]}.concat(shape);
  if (columns.size() == 1 && first.values.dtype() == dtype && is_all_finite(first, rows))
    return first.values.reshaped(whole);
  Tensor values = dtype == DType::kString ? Tensor(dtype, whole) : Tensor::zeros(dtype, whole);
  int64_t offset = 0;
  for (const Column* column : columns) {
    const int64_t own = width_of(*column);
    if (dtype != DType::kString) {
      copy_numbers(*column, rows, rules, values, width, offset);
    } else {
      for (const int64_t row : rows)
        copy_elements(column->values, row * own, values, row * width + offset, own);
    }
    offset += own;
  }
  return values;
}

Tensor take_weights(const Column& column, Rows rows, const StoredRules& rules) {
  const Column* const only = &column;
  Tensor weights = take_stored({&only, 1}, rows, DType::kFloat32, {}, rules);
  for (const int64_t row : rows) {
    if (weights.data<float>()[row] < 0)
      throw ValueError("{}: an example's weight cannot be negative", column.place(row));
  }
  return weights;
}

bool has_gap(const Column& column, int64_t row, std::span<const std::string> classes) {
  if (column.values.dtype() != DType::kString) {
    std::vector<Number> numbers(width_of(column));
    read_row(column, row, {}, numbers);
    return std::ranges::any_of(numbers, [](Number number) { return std::isnan(number); });
  }
  const int64_t width = width_of(column);
  return std::ranges::any_of(
      column.values.values<std::string>().subspan(row * width, width),
      [&](const std::string& text) { return std::isnan(number_in(text, classes).value_or(0)); });
}

bool is_stored_as(const Shape& found, const Shape& expected) {
  // A transposed image has the right number of elements too.
  return rearrangement(found, expected).value_or(Rearrangement::kChannelsFirst) !=
             Rearrangement::kChannelsFirst ||
         (found.rank() == 1 && found.elements() == expected.elements());
}

}  // namespace hansa::data::internal
