// Internal. Sequences of numbers of any lengths, each packed into one string, so that a table holds
// them without padding and treats them as it does text.
//
// A string is a zero byte, which no text has; a letter for the elements, which is `b` for int8, `i`
// for int32 or `d` for float64; and the elements.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hansa/data/table.h"

namespace hansa::data::internal {

bool is_packed(const Tensor& values);

/// A string for each of `lengths`, which cut the numbers of `values` in order.
Tensor pack(const Tensor& values, std::span<const int64_t> lengths);
/// A string for each row.
Tensor pack_rows(const Tensor& values);

/// These two throw a `ValueError` for a string that is not packed.
int64_t packed_length(std::string_view packed);
/// The values of a row of any numeric column, packed or not.
void read_sequence(const Column& column, int64_t row, std::vector<double>& numbers);

/// Whether there are several rows, and each column with a `padding` has one length in them all, of
/// at least 4.
bool are_even(const Examples& examples);

/// Those rows of a column with a `padding`, filled up to the longest. If it `rounds`, that goes up
/// to a multiple of 8 within the column's limit, since an engine plans once for each shape.
Tensor padded_rows(const Column& column, std::span<const int64_t> rows, bool rounds);

}  // namespace hansa::data::internal
