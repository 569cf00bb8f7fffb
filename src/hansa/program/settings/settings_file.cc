#include "hansa/program/settings/settings_file.h"

#include <toml++/toml.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <sstream>

#include "hansa/base/file.h"
#include "hansa/base/limits.h"
#include "hansa/base/nesting.h"
#include "hansa/formats/json_document.h"

namespace hansa::program {
namespace {

using OriginOf = std::function<Setting::Origin(const toml::node& node)>;

Setting convert(const toml::node& node, const std::string& key, const OriginOf& origin_of,
                int depth) {
  const Setting::Origin origin = origin_of(node);
  check_nesting(depth, origin.source + ": a key");
  Setting::Content content;
  if (const toml::table* table = node.as_table()) {
    auto& entries = content.emplace<Setting::Table>();
    for (const auto& [name, entry] : *table) {
      entries.emplace_back(
          name.str(), convert(entry, Setting::child_key(key, name.str()), origin_of, depth + 1));
    }
  } else if (const toml::array* array = node.as_array()) {
    auto& items = content.emplace<Setting::Array>();
    for (const toml::node& item : *array) {
      items.push_back(convert(item, Setting::child_key(key, items.size()), origin_of, depth + 1));
    }
  } else if (node.is_boolean()) {
    content = node.as_boolean()->get();
  } else if (node.is_integer()) {
    content = node.as_integer()->get();
  } else if (node.is_floating_point()) {
    content = node.as_floating_point()->get();
  } else if (node.is_string()) {
    content = node.as_string()->get();
  }
  return {key, origin, std::move(content)};
}

/// The end of the string or comment that starts at `at`, or else `at + 1`.
size_t skip_token(std::string_view text, size_t at) {
  const char first = text[at];
  if (first == '#') return std::min(text.find('\n', at), text.size());
  if (first != '"' && first != '\'') return at + 1;
  const std::string triple(3, first);
  const bool is_long = text.substr(at).starts_with(triple);
  const std::string_view closing = std::string_view(triple).substr(0, is_long ? 3 : 1);
  for (at += closing.size(); at < text.size(); ++at) {
    if (text.substr(at).starts_with(closing))
      return is_long ? std::min(text.find_first_not_of(first, at), text.size()) : at + 1;
    if (first == '"' && text[at] == '\\') ++at;
  }
  return text.size();
}

/// toml++ limits the nesting of values, but recurses once for each part of a dotted key.
void check_dotted_keys(std::string_view text, const std::string& source) {
  constexpr int kMostParts = 32;
  int parts = 1;
  for (size_t at = 0; at < text.size(); at = skip_token(text, at)) {
    if (text[at] == '.') check_nesting(++parts, source + ": a dotted key", kMostParts);
    if (text[at] == '=' || text[at] == ',' || text[at] == '\n') parts = 1;
  }
}

Setting parse_file(const std::filesystem::path& file) {
  const std::string text = read_small_file(file, kSettingsFileBytes);
  check_dotted_keys(text, file.string());
  toml::table top;
  try {
    top = toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw ValueError("{}:{}:{}: not valid TOML: {}", file.string(), error.source().begin.line,
                     error.source().begin.column, error.description());
  }
  const auto origin_of = [&](const toml::node& node) {
    const std::string line = &node == &top ? "" : fmt::format(":{}", node.source().begin.line);
    return Setting::Origin{file.string() + line, file.parent_path()};
  };
  return convert(top, "", origin_of, 0);
}

std::string trim(std::string text) {
  text.erase(text.find_last_not_of(' ') + 1);
  return text.erase(0, text.find_first_not_of(' '));
}

std::string quote(const std::string& text) {
  if (hansa::internal::quote_json(text).empty())
    throw ValueError("TOML cannot hold {:?}, which is not UTF-8; if it is a path, rename it", text);
  std::ostringstream out;
  out << toml::toml_formatter(toml::value<std::string>(text),
                              toml::format_flags::allow_unicode_strings);
  return out.str();
}

std::string key_text(const std::string& name) {
  const bool bare = !name.empty() && std::ranges::all_of(name, [](unsigned char letter) {
    return letter < 128 && (std::isalnum(letter) != 0 || letter == '_' || letter == '-');
  });
  return bare ? name : quote(name);
}

std::map<std::string, const Setting*> sorted_entries(const Setting& table) {
  std::map<std::string, const Setting*> entries;
  for (const auto& [name, entry] : table.entries()) entries.emplace(name, &entry);
  return entries;
}

/// An array of tables, such as a model's layers, gets a line for each.
std::string assignment_lines(const std::string& name, const Setting& value) {
  if (!value.is_array() || std::ranges::none_of(value.items(), &Setting::is_table)) {
    return fmt::format("{} = {}\n", key_text(name), to_toml(value));
  }
  std::string text = key_text(name) + " = [\n";
  for (const Setting& item : value.items()) text += fmt::format("  {},\n", to_toml(item));
  return text + "]\n";
}

}  // namespace

// toml++ can write a whole file, but it gives 0.1 as 0.10000000000000001.
std::string to_toml(const Setting& value) {
  const Setting::Content& content = value.content();
  if (const auto* number = std::get_if<double>(&content)) {
    const std::string text = fmt::format("{}", *number);
    return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
  }
  if (const auto* whole = std::get_if<int64_t>(&content)) return std::to_string(*whole);
  if (const auto* flag = std::get_if<bool>(&content)) return *flag ? "true" : "false";
  std::vector<std::string> parts;
  if (value.is_array()) {
    for (const Setting& item : value.items()) parts.push_back(to_toml(item));
    return fmt::format("[{}]", join(parts));
  }
  if (!value.is_table()) return quote(value.text());
  for (const auto& [name, entry] : sorted_entries(value)) {
    parts.push_back(fmt::format("{} = {}", key_text(name), to_toml(*entry)));
  }
  return parts.empty() ? "{}" : fmt::format("{{ {} }}", join(parts));
}

std::string to_toml_file(const Setting& table) {
  std::string plain;
  std::string sections;
  for (const auto& [name, entry] : sorted_entries(table)) {
    if (!entry->is_table()) {
      plain += assignment_lines(name, *entry);
      continue;
    }
    sections += fmt::format("\n[{}]\n", key_text(name));
    for (const auto& [key, value] : sorted_entries(*entry))
      sections += assignment_lines(key, *value);
  }
  // A comment may go before it.
  constexpr int64_t kSpareBytes = 1024;
  if (const int64_t bytes = std::ssize(plain) + std::ssize(sections);
      bytes > kSettingsFileBytes - kSpareBytes) {
    throw LimitError("the settings take {} bytes as TOML, and the limit is {}", bytes,
                     kSettingsFileBytes - kSpareBytes);
  }
  return plain + sections;
}

Setting parse_setting(const std::string& key, const std::string& text,
                      const Setting::Origin& origin) {
  try {
    const toml::table table = toml::parse("value = " + text);
    if (table.size() == 1) {
      return convert(
          *table.get("value"), key, [&](const toml::node&) { return origin; }, 0);
    }
  } catch (const toml::parse_error&) {
    // It is a string without quotes.
  }
  return {key, origin, text};
}

void apply_override(Setting& settings, const std::string& assignment) {
  const Setting::Origin origin{"--set", {}};
  if (assignment.size() > limits::kSettingsBytes) {
    throw LimitError("--set: the limit is {} bytes, got {}", limits::kSettingsBytes,
                     assignment.size());
  }
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos) {
    throw ValueError("--set: expected KEY=VALUE, got '{}'", assignment);
  }
  settings.assign(trim(assignment.substr(0, equals)), origin, [&](const std::string& key) {
    return parse_setting(key, trim(assignment.substr(equals + 1)), origin);
  });
}

Setting read_settings(const std::filesystem::path& file,
                      const std::vector<std::string>& overrides) {
  Setting settings = parse_file(file);
  for (const std::string& assignment : overrides) apply_override(settings, assignment);
  return settings;
}

Setting copy_as(const std::string& key, const Setting& value) {
  Setting::Content content = value.content();
  if (auto* table = std::get_if<Setting::Table>(&content)) {
    for (auto& [name, entry] : *table) entry = copy_as(Setting::child_key(key, name), entry);
  } else if (auto* array = std::get_if<Setting::Array>(&content)) {
    for (size_t index = 0; index < array->size(); ++index) {
      (*array)[index] = copy_as(Setting::child_key(key, index), (*array)[index]);
    }
  }
  return {key, value.origin(), std::move(content)};
}

}  // namespace hansa::program
