// Internal. Changes to a file's top table.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "hansa/program/settings/setting.h"

namespace hansa::program {

/// The setting at `table.key`. Null if either is absent.
const Setting* find_in(const Setting& top, std::string_view table, std::string_view key);
/// The table without those of its entries.
Setting without(const Setting& table, std::initializer_list<std::string_view> names);
/// Removes entries of an inner table, if there is such a table.
void remove_from(Setting& top, const char* table, std::initializer_list<std::string_view> names);
void set_setting(Setting& top, const std::string& key, const Setting& value);
/// `source` stands for a file and a line in messages.
void set_text(Setting& top, const std::string& key, const std::string& text, const char* source);

}  // namespace hansa::program
