// Internal. Tables such as `{ kind = "dense", units = 10 }`, whose keys depend on their kind.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "hansa/program/settings/setting.h"

namespace hansa::program {

template <typename T>
struct Kind {
  std::string name;
  /// The keys that it allows, besides the one that names it.
  std::vector<std::string> keys;
  std::function<T(const Setting& table)> read;
};

/// Calls one of the library's factories, whose own range checks know no file. The arguments are
/// read before the call, so their errors do not get the place twice.
template <typename Factory, typename... Arguments>
auto make_at(const Setting& table, Factory factory, const Arguments&... arguments) {
  return with_context([&] { return table.place(); }, [&] { return factory(arguments...); });
}

/// Reads `table` as the kind that its key `selector` names or, if it has no such key, as
/// `fallback`.
template <typename T>
T read_kind(const Setting& table, const std::vector<Kind<T>>& kinds,
            const std::string& selector = "kind", const char* fallback = nullptr) {
  std::vector<std::string> names;
  std::vector<std::string> keys_of_any = {selector};
  for (const Kind<T>& kind : kinds) {
    names.push_back(kind.name);
    for (const std::string& key : kind.keys) {
      if (std::count(keys_of_any.begin(), keys_of_any.end(), key) == 0) keys_of_any.push_back(key);
    }
  }
  // The selector itself may be what is misspelt.
  if (table.find(selector) == nullptr) table.allow_keys(keys_of_any);

  const Setting name = fallback != nullptr ? table.get(selector, fallback) : table[selector];
  const Kind<T>& kind = kinds[name.choice(names)];
  std::vector<std::string> keys = kind.keys;
  keys.insert(keys.begin(), selector);
  table.allow_keys(keys);
  return kind.read(table);
}

}  // namespace hansa::program
