// Internal. What the readers of Hansa's small JSON documents share.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "hansa/base/nesting.h"
#include "hansa/formats/archive.h"

namespace hansa {

inline nlohmann::json parse_shallow_json(std::string_view text) {
  constexpr int kMostLevels = 8;
  return nlohmann::json::parse(text, [](int depth, nlohmann::json::parse_event_t, nlohmann::json&) {
    check_nesting(depth, "the JSON", kMostLevels);
    return true;
  });
}

/// Bytes that are not UTF-8, as in a client's id, become U+FFFD.
inline std::string json_text(const nlohmann::json& document, int indent = -1) {
  return document.dump(indent, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Calls `read`, and makes each of its complaints about the content a `ValueError` about `file`.
template <typename Read>
auto with_json_context(const std::filesystem::path& file, const Read& read) {
  try {
    return read();
  } catch (const nlohmann::json::exception& error) {
    throw DamageError("{}: the file is damaged or of another kind: {}", file.string(),
                      error.what());
  } catch (ValueError& error) {
    error.add_context(file.string());
    throw;
  }
}

}  // namespace hansa
