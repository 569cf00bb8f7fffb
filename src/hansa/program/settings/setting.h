// The values of a settings file, each of which knows where it was set. An accessor throws a
// `ValueError` that starts with that place, such as "mlp.toml:21: train.batch_size: ".
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "hansa/base/error.h"

namespace hansa::program {

class Setting {
 public:
  struct Origin {
    /// "FILE:LINE", or "--set".
    std::string source;
    /// What a relative path starts from.
    std::filesystem::path folder;
  };
  using Array = std::vector<Setting>;
  using Table = std::vector<std::pair<std::string, Setting>>;
  /// `std::monostate` stands for a date or a time.
  using Content = std::variant<std::monostate, bool, int64_t, double, std::string, Array, Table>;

  /// `key` is the whole path, such as "model.layers[1].units"; it is empty for the file itself.
  Setting(std::string key, Origin origin, Content content);
  /// An empty table.
  Setting() : Setting("", {}, Table()) {}

  const std::string& key() const { return key_; }
  const Origin& origin() const { return origin_; }
  /// Such as "mlp.toml:21: train.batch_size".
  std::string place() const;
  [[noreturn]] void fail(std::string_view problem) const;

  const Content& content() const { return content_; }
  bool is_table() const { return std::holds_alternative<Table>(content_); }
  bool is_array() const { return std::holds_alternative<Array>(content_); }
  bool is_integer() const { return std::holds_alternative<int64_t>(content_); }

  bool boolean() const;
  int64_t integer(int64_t least, int64_t most = std::numeric_limits<int64_t>::max()) const;
  /// A finite number, written with or without a decimal point.
  double number() const;
  const std::string& text() const;
  std::filesystem::path path() const;
  /// The index in `names` of this string.
  size_t choice(const std::vector<std::string>& names) const;
  const Array& items() const;
  const Table& entries() const;

  /// Refuses a table with any other key, and suggests the nearest. Call it before reading the
  /// table, so that a misspelt key is not reported as a missing one.
  void allow_keys(const std::vector<std::string>& names) const;
  /// A table's entry, which must be there.
  const Setting& operator[](std::string_view name) const;
  /// A table's entry, or null.
  const Setting* find(std::string_view name) const;
  /// A table's entry or, in its absence, `fallback` as if it had been written here.
  Setting get(std::string_view name, Content fallback) const;

  /// This setting as it has been read so far, through any copy: its tables also have the fallbacks
  /// that `get` gave, and what `path` read is absolute.
  Setting resolved() const;
  /// Whether `path` has read it.
  bool is_path() const;

  /// Finds the setting at a key such as "a.b[1].c" or "a.b.1.c", and replaces it with what `make`
  /// gives for that key's usual spelling. Missing tables on the way are made, with `origin`.
  void assign(std::string_view key, const Origin& origin,
              const std::function<Setting(const std::string& key)>& make);

  /// The key of an entry of the table, or an item of the array, whose key is `parent`.
  static std::string child_key(std::string_view parent, std::string_view name);
  static std::string child_key(std::string_view parent, size_t index);

 private:
  struct Uses;

  template <typename T>
  const T& as(std::string_view expected) const;
  std::string describe() const;
  Setting& step_into(const std::string& step, const Origin& origin);

  std::string key_;
  Origin origin_;
  Content content_;
  std::shared_ptr<Uses> uses_;
};

}  // namespace hansa::program
