// Internal. Tables from serialized `tf.train.Example` messages.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "hansa/data/source.h"

namespace hansa::data::internal {

/// A column for each wanted feature of the first record, in sorted order: float32, int64 or
/// strings, as a scalar if it has one value, and else as a vector. The images of TFF's EMNIST and
/// CIFAR-100 get their shapes and dtypes back. Null if there are no records.
///
/// Throws a `ValueError` that starts with the record's number if it is damaged or unlike the first.
TablePtr parse_examples(std::span<const std::string_view> records, const Roles& roles,
                        const std::string& origin);

}  // namespace hansa::data::internal
