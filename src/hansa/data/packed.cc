#include "hansa/data/packed.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "hansa/data/cells.h"
#include "hansa/tensor/convert.h"

namespace hansa::data::internal {
namespace {

constexpr auto kCellTypes = kRealTypes + TypeSet<bool>();
constexpr size_t kHeader = 2;
constexpr int64_t kRounding = 8;

template <typename T>
bool all_fit(std::span<const double> numbers) {
  return std::ranges::all_of(numbers, [](double number) {
    return number >= std::numeric_limits<T>::min() && number <= std::numeric_limits<T>::max() &&
           number == std::floor(number);
  });
}

template <typename T>
std::string packed_as(char letter, std::span<const double> numbers) {
  std::string packed(kHeader + numbers.size() * sizeof(T), '\0');
  packed[1] = letter;
  for (size_t at = 0; at < numbers.size(); ++at) {
    const auto element = static_cast<T>(numbers[at]);
    std::memcpy(&packed[kHeader + at * sizeof(T)], &element, sizeof(T));
  }
  return packed;
}

template <typename T>
void unpack_as(std::string_view packed, std::span<double> numbers) {
  for (size_t at = 0; at < numbers.size(); ++at) {
    T element = 0;
    std::memcpy(&element, &packed[kHeader + at * sizeof(T)], sizeof(T));
    numbers[at] = element;
  }
}

/// Zero if the string is not packed.
size_t element_size(std::string_view packed) {
  if (packed.size() < kHeader || packed[0] != '\0') return 0;
  const size_t size = packed[1] == 'b' ? 1 : packed[1] == 'i' ? 4 : packed[1] == 'd' ? 8 : 0;
  return size > 0 && (packed.size() - kHeader) % size == 0 ? size : 0;
}

}  // namespace

bool is_packed(const Tensor& values) {
  return values.dtype() == DType::kString && values.rank() == 1 && values.size() > 0 &&
         element_size(values.data<std::string>()[0]) > 0;
}

Tensor pack(const Tensor& values, std::span<const int64_t> lengths) {
  if (!is_real(values.dtype()) && values.dtype() != DType::kBool)
    throw ValueError("expected sequences of numbers, got {}", values.dtype());
  Tensor packed(DType::kString, {std::ssize(lengths)});
  std::string* next = packed.mutable_data<std::string>();
  std::vector<double> numbers;
  dispatch(kCellTypes, values.dtype(), [&]<typename T>() {
    std::span<const T> left = values.values<T>();
    for (const int64_t length : lengths) {
      HANSA_CHECK(length >= 0 && length <= std::ssize(left));
      numbers.resize(length);
      std::ranges::transform(left.first(length), numbers.begin(), convert<double, T>);
      left = left.subspan(length);
      *next++ = all_fit<int8_t>(numbers)    ? packed_as<int8_t>('b', numbers)
                : all_fit<int32_t>(numbers) ? packed_as<int32_t>('i', numbers)
                                            : packed_as<double>('d', numbers);
    }
  });
  return packed;
}

Tensor pack_rows(const Tensor& values) {
  return pack(values, std::vector(values.shape()[0], values.shape().slice(1).elements()));
}

int64_t packed_length(std::string_view packed) {
  const size_t size = element_size(packed);
  if (size == 0) throw ValueError("expected a sequence of numbers, got text");
  return static_cast<int64_t>((packed.size() - kHeader) / size);
}

void read_sequence(const Column& column, int64_t row, std::vector<double>& numbers) {
  if (column.values.dtype() != DType::kString) {
    numbers.resize(column.values.shape().slice(1).elements());
    return numbers_at(column, row, numbers);
  }
  const std::string& packed = column.values.data<std::string>()[row];
  numbers.resize(packed_length(packed));
  if (packed[1] == 'b') return unpack_as<int8_t>(packed, numbers);
  if (packed[1] == 'i') return unpack_as<int32_t>(packed, numbers);
  unpack_as<double>(packed, numbers);
}

bool are_even(const Examples& examples) {
  const std::span rows = examples.rows.values<int64_t>();
  const auto is_even = [&](const Column& column) {
    if (!column.padding) return true;
    const auto length = [&](int64_t row) {
      return packed_length(column.values.data<std::string>()[row]);
    };
    // A converted model may refuse the very shortest lengths.
    return length(rows[0]) >= kRounding / 2 &&
           std::ranges::all_of(rows, [&](int64_t row) { return length(row) == length(rows[0]); });
  };
  return rows.size() > 1 && std::ranges::all_of(examples.table->columns(), is_even);
}

Tensor padded_rows(const Column& column, std::span<const int64_t> rows, bool rounds) {
  const Column::Padding& padding = column.padding.value();
  int64_t width = 0;
  for (const int64_t row : rows)
    width = std::max(width, packed_length(column.values.data<std::string>()[row]));
  if (rounds) {
    const int64_t rounded = (width + kRounding - 1) / kRounding * kRounding;
    width = std::max(width, std::min(rounded, padding.longest.value_or(rounded)));
  }
  Tensor batch(padding.dtype, {std::ssize(rows), width});
  std::vector<double> numbers;
  dispatch(kCellTypes, padding.dtype, [&]<typename T>() {
    T* next = batch.mutable_data<T>();
    for (const int64_t row : rows) {
      read_sequence(column, row, numbers);
      numbers.resize(width, padding.value);
      next = std::ranges::transform(numbers, next, convert<T, double>).out;
    }
  });
  return batch;
}

}  // namespace hansa::data::internal
