// Internal. One column of the clients' data, read back from its encoding.
#pragma once

#include <optional>
#include <string>

#include "hansa/data/federation.h"

namespace hansa::program {

/// The training clients as `{float32[?]*}@CLIENTS` or `{str[?]*}@CLIENTS`, by `dtype`. The column
/// is a feature or, by default, the label. A text gives its words, and an image all its pixels.
///
/// Throws a `ValueError` if there is no such column, or if numbers are asked of one that has none.
Value column_values(const data::Federation& data, const std::optional<std::string>& column,
                    DType dtype);

}  // namespace hansa::program
