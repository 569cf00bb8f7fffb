#include "hansa/program/settings/column_settings.h"

#include <algorithm>
#include <set>

namespace hansa::program {
namespace {

using Names = std::vector<std::string>;

bool is_name(const Setting& setting) { return !setting.is_array() && !setting.is_table(); }

/// A name, or a list of names, is one tensor. A table is a struct, and any other list a tuple.
Type read_structure(const Setting& setting, bool is_tuple, std::vector<Names>& columns) {
  if (is_name(setting)) {
    columns.push_back({read_name(setting)});
    return DType::kFloat32;
  }
  if (setting.is_table() ? setting.entries().empty() : setting.items().empty())
    setting.fail("expected at least one column");
  std::vector<Field> fields;
  if (setting.is_table()) {
    // A file's keys come sorted, and those from Python must give the same batches.
    Setting::Table entries = setting.entries();
    std::ranges::sort(entries, {}, [](const auto& entry) { return entry.first; });
    for (const auto& [name, entry] : entries) {
      if (name.empty()) entry.fail("expected a name for this field");
      fields.push_back({name, read_structure(entry, false, columns)});
    }
  } else if (is_tuple || !std::ranges::all_of(setting.items(), is_name)) {
    for (const Setting& item : setting.items())
      fields.push_back({"", read_structure(item, false, columns)});
  } else {
    columns.push_back(read_names(setting));
    return DType::kFloat32;
  }
  return Type::structure(std::move(fields));
}

data::Grouping read_grouping(const Setting& setting, bool is_tuple) {
  data::Grouping grouping;
  grouping.type = read_structure(setting, is_tuple, grouping.columns);
  if (grouping.columns.size() == 1) grouping.type = DType::kFloat32;
  std::set<std::string> seen;
  for (const std::string& name : grouping.all_columns()) {
    if (!seen.insert(name).second) setting.fail(fmt::format("it has the column '{}' twice", name));
  }
  return grouping;
}

}  // namespace

const std::string& read_name(const Setting& setting) {
  if (setting.text().empty()) setting.fail("expected a name, got an empty string");
  return setting.text();
}

Names read_names(const Setting& list) {
  Names names;
  for (const Setting& item : list.items()) {
    const std::string name =
        item.is_integer() ? std::to_string(item.integer(INT64_MIN)) : read_name(item);
    if (std::count(names.begin(), names.end(), name) > 0) item.fail("it is in the list twice");
    names.push_back(name);
  }
  return names;
}

void read_columns(const Setting& table, data::Roles& roles) {
  if (const Setting* label = table.find("label_column")) {
    data::Grouping targets = read_grouping(*label, false);
    if (const Names all = targets.all_columns(); all.size() == 1) {
      roles.label = all.front();
    } else {
      roles.targets = std::move(targets);
    }
  }
  const Setting* features = table.find("features");
  if (features != nullptr) {
    roles.features = read_names(*features);
    if (roles.features.empty()) features->fail("expected at least one column");
  }
  if (const Setting* inputs = table.find("inputs")) {
    if (features != nullptr)
      inputs->fail("`features` makes one input already; remove one of the two");
    roles.inputs = read_grouping(*inputs, true);
    roles.features = roles.inputs->all_columns();
  }
  if (const Setting* names = table.find("categorical")) roles.categorical = read_names(*names);
  if (const Setting* weight = table.find("weight_column")) roles.weight = read_name(*weight);
}

}  // namespace hansa::program
