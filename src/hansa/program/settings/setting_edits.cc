#include "hansa/program/settings/setting_edits.h"

#include <algorithm>

#include "hansa/program/settings/settings_file.h"

namespace hansa::program {

const Setting* find_in(const Setting& top, std::string_view table, std::string_view key) {
  const Setting* found = top.find(table);
  return found == nullptr ? nullptr : found->find(key);
}

Setting without(const Setting& table, std::initializer_list<std::string_view> names) {
  Setting::Table entries = table.entries();
  std::erase_if(entries,
                [&](const auto& entry) { return std::ranges::count(names, entry.first) > 0; });
  return {table.key(), table.origin(), std::move(entries)};
}

void set_setting(Setting& top, const std::string& key, const Setting& value) {
  top.assign(key, value.origin(),
             [&](const std::string& spelling) { return copy_as(spelling, value); });
}

void set_text(Setting& top, const std::string& key, const std::string& text, const char* source) {
  set_setting(top, key, Setting(key, {source, {}}, text));
}

void remove_from(Setting& top, const char* table, std::initializer_list<std::string_view> names) {
  if (top.find(table) != nullptr) set_setting(top, table, without(top[table], names));
}

}  // namespace hansa::program
