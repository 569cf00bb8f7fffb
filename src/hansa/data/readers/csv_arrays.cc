#include "hansa/data/readers/csv_arrays.h"

#include <algorithm>
#include <charconv>

#include "hansa/data/cells.h"
#include "hansa/data/readers/readers.h"

namespace hansa::data::internal {

using Names = std::vector<std::string>;

std::string CsvArrays::find(const Names& header, const std::string& wanted) {
  if (has_name(header, wanted) || !has_name(header, wanted + "_0"))
    return header[find_name(header, wanted)];
  const std::string prefix = lowercase(trim(wanted)) + "_";
  std::map<size_t, std::string> found;
  for (const std::string& name : header) {
    if (!lowercase(name).starts_with(prefix)) continue;
    size_t index = 0;
    const char* end = name.data() + name.size();
    const auto [stop, error] = std::from_chars(name.data() + prefix.size(), end, index);
    if (error == std::errc() && stop == end && !found.emplace(index, name).second)
      throw ValueError("both '{}' and '{}' are value {} of '{}'", found[index], name, index,
                       wanted);
  }
  Names members;
  for (const auto& [index, name] : found) {
    if (index != members.size())
      throw ValueError("there is a column '{}', but no '{}_{}'", name, wanted, members.size());
    members.push_back(name);
  }
  arrays_[wanted] = std::move(members);
  return wanted;
}

Names CsvArrays::members(const std::string& name) const {
  const auto found = arrays_.find(name);
  return found == arrays_.end() ? Names{name} : found->second;
}

std::vector<Column> CsvArrays::gather(std::vector<Column> columns) const {
  for (const auto& [name, members] : arrays_) {
    // The members were planned together, and in order.
    const auto first = std::ranges::find(columns, members.front(), &Column::name);
    const int64_t width = std::ssize(members);
    if (columns.end() - first < width || !std::ranges::equal(first, first + width, members.begin(),
                                                             members.end(), {}, &Column::name)) {
      throw ValueError("a column of '{}' has another use too", name);
    }
    const int64_t rows = first->values.shape()[0];
    Tensor values(first->values.dtype(), {rows, width});
    for (int64_t index = 0; index < width; ++index) {
      const Tensor& member = first[index].values;
      if (member.dtype() != values.dtype()) {
        throw ValueError("of the columns '{}' and '{}', one has numbers and one has text",
                         first->name, first[index].name);
      }
      for (int64_t row = 0; row < rows; ++row)
        copy_elements(member, row, values, row * width + index, 1);
    }
    first->locate = [locate = first->locate, last = members.back()](int64_t row) {
      return fmt::format("{} to ({})", locate(row), last);
    };
    first->name = name;
    first->values = std::move(values);
    columns.erase(first + 1, first + width);
  }
  return columns;
}

Names with_label_arrays(Names header) {
  const Names& usual = usual_label_names();
  if (std::ranges::any_of(usual, [&](const std::string& name) { return has_name(header, name); }))
    return header;
  for (const std::string& name : usual) {
    if (has_name(header, name + "_0")) header.push_back(name);
  }
  return header;
}

}  // namespace hansa::data::internal
