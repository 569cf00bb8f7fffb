#include "hansa/base/escape.h"

#include <fmt/core.h>

namespace hansa {

std::string escape_bytes(std::string_view text, bool keeps_lines_and_unicode) {
  std::string shown;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool stays =
        (byte >= ' ' && byte <= '~') || (keeps_lines_and_unicode && (byte == '\n' || byte >= 0x80));
    shown += stays ? std::string(1, letter) : fmt::format("\\x{:02x}", byte);
  }
  return shown;
}

}  // namespace hansa
