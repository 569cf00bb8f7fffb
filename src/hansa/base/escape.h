// Users' text in a message, where it must not move a terminal's cursor.
#pragma once

#include <string>
#include <string_view>

namespace hansa {

/// With "\x1b" and the like for control characters. If `keeps_lines_and_unicode`, line feeds and
/// the bytes of UTF-8 stay; otherwise only printable ASCII does.
std::string escape_bytes(std::string_view text, bool keeps_lines_and_unicode);

/// For an error's message, which may quote a user's file.
inline std::string without_controls(std::string_view text) { return escape_bytes(text, true); }

}  // namespace hansa
