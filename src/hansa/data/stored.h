// Internal. Tensors whose values are taken from columns as they are, in the dtype that is asked
// for.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hansa/data/table.h"

namespace hansa::data::internal {

struct StoredRules {
  /// Whether a missing value is zero. Otherwise it is an error, which ends with `remedy`.
  bool fills_gaps = false;
  std::string_view remedy = R"(fill it in, or set `missing` to "drop")";
  /// Text that is one of these stands for its position.
  std::span<const std::string> classes;
};

/// The values of `columns`, one after another in each of `rows`, as a tensor of `dtype` with that
/// `shape` for each example. Its other rows are not to be used. Text may be a number, or yes, no,
/// true or false. Throws a `ValueError`, with the place, for a value that is not finite or that
/// `dtype` cannot hold: exactly, unless it is floating.
Tensor take_stored(std::span<const Column* const> columns, std::span<const int64_t> rows,
                   DType dtype, const Shape& shape, const StoredRules& rules = {});

/// A float32 for each example. Throws a `ValueError` also for one that is negative.
Tensor take_weights(const Column& column, std::span<const int64_t> rows,
                    const StoredRules& rules = {});

/// Whether any of a row's values is missing.
bool has_gap(const Column& column, int64_t row, std::span<const std::string> classes = {});

/// Whether examples of shape `found` may be read as `expected`: they differ at most in axes of size
/// one, or are the same values in a row.
bool is_stored_as(const Shape& found, const Shape& expected);

}  // namespace hansa::data::internal
