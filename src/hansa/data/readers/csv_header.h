// Internal. Finds a CSV file's delimiter and its header, below any title.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hansa/data/source.h"

namespace hansa::data::internal {

struct CsvHeader {
  char delimiter = ',';
  int64_t line = 1;
  /// The byte at which it begins.
  size_t offset = 0;
  /// Without padding, and without the empty ones at the end.
  std::vector<std::string> names;
};

/// The header is the row that has the most of the columns that `roles` names, or else the widest.
/// Throws a `ValueError` if the file is empty, or if examples seem to stand above the header.
CsvHeader find_header(std::string_view text, const Source& source, const Roles& roles);

}  // namespace hansa::data::internal
