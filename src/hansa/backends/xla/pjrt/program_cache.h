// Internal. Compiled programs on disk. Processes may share the folder. Nothing here throws for a
// file's sake: what cannot be read or written is a miss.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace hansa::xla {

class ProgramCache {
 public:
  static constexpr int64_t kMostBytes = int64_t{2} << 30;

  /// `HANSA_XLA_CACHE`, or else hansa/xla in the user's folder of caches. Empty for no cache.
  static std::filesystem::path usual_folder();
  /// A cryptographic hash of the parts, in hexadecimal.
  static std::string key_of(std::initializer_list<std::string_view> parts);

  /// Entries are machine code, so a folder that another user could write to is not used.
  explicit ProgramCache(std::filesystem::path folder = usual_folder(),
                        int64_t most_bytes = kMostBytes);

  bool is_usable() const { return !folder_.empty(); }
  std::optional<std::string> find(const std::string& key) const;
  /// Then removes the entries that were used longest ago, until the rest fit.
  void add(const std::string& key, std::string_view program) const;

 private:
  void trim() const;

  std::filesystem::path folder_;
  int64_t most_bytes_;
};

}  // namespace hansa::xla
