// Limits on data files, far above real use. docs/limits.md lists them for users.
#pragma once

#include <cstdint>

namespace hansa::limits {

/// Bytes in a file that is read whole, such as CSV, JSON or text, and in one client of a lazy
/// source.
inline constexpr int64_t kDataFileBytes = int64_t{4} << 30;
/// Compressed data may expand to `kFreeExpansionBytes`, or to `kExpansionRatio` times its size.
inline constexpr int64_t kFreeExpansionBytes = int64_t{256} << 20;
inline constexpr int64_t kExpansionRatio = 200;
/// Columns of a table, and features of a `tf.train.Example`.
inline constexpr int64_t kColumns = 100'000;
/// Bytes in one cell of a CSV file.
inline constexpr int64_t kCellBytes = int64_t{1} << 20;
/// Lines of titles and notes, blank ones aside, above a CSV file's header, unless the header's line
/// is given.
inline constexpr int64_t kTitleLines = 50;
/// Classes, and characters in a vocabulary.
inline constexpr int64_t kClasses = 100'000;
/// Categories of one feature.
inline constexpr int64_t kCategories = 10'000;
/// Characters in one sequence of text.
inline constexpr int64_t kSequenceLength = 100'000;

}  // namespace hansa::limits
