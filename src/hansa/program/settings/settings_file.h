// Reads settings from a TOML file and from the command line, and writes them as TOML.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "hansa/program/settings/setting.h"

namespace hansa::program {

/// Bytes in a settings file. A run's resolved.toml must keep to it too.
inline constexpr int64_t kSettingsFileBytes = int64_t{16} << 20;

/// The file's top table, after `overrides` are applied in order.
///
/// Each override is KEY=VALUE, where the value is TOML or else a string. A path in the file is
/// relative to the file, and one in an override to the working directory.
Setting read_settings(const std::filesystem::path& file,
                      const std::vector<std::string>& overrides = {});

/// The value of an override: TOML, or else a string.
Setting parse_setting(const std::string& key, const std::string& text,
                      const Setting::Origin& origin);
/// Applies one override, as `read_settings` does.
void apply_override(Setting& settings, const std::string& assignment);

/// A copy under another key, which keeps its origin and shares nothing with `value`.
Setting copy_as(const std::string& key, const Setting& value);

/// The text of a file that `read_settings` reads as this table. Throws a `ValueError` if there can
/// be none: if it is too large, or has a string that is not UTF-8.
std::string to_toml_file(const Setting& table);
/// Any value as TOML on one line, with a table's keys sorted.
std::string to_toml(const Setting& value);

}  // namespace hansa::program
