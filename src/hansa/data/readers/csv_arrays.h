// Internal. A CSV file has no arrays, so the columns NAME_0, NAME_1 and so on stand for one.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "hansa/data/table.h"

namespace hansa::data::internal {

class CsvArrays {
 public:
  /// The header's name for the column `wanted` or, if it has none but has its members, `wanted`,
  /// which is an array from then on. Throws a `ValueError` if it has neither, or lacks a member.
  std::string find(const std::vector<std::string>& header, const std::string& wanted);
  /// An array's columns in order. Any other column is its own only member.
  std::vector<std::string> members(const std::string& name) const;
  /// With one column for each array, in place of its members.
  std::vector<Column> gather(std::vector<Column> columns) const;

 private:
  std::map<std::string, std::vector<std::string>> arrays_;
};

/// The header's names and, if none is a usual one for labels, those of its arrays that are.
std::vector<std::string> with_label_arrays(std::vector<std::string> header);

}  // namespace hansa::data::internal
