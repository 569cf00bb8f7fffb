// Internal. A site's record of what it ran and sent: a JSON object to a line, only ever appended.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace hansa::sites {

using AuditValue = std::variant<std::string, int64_t, double, bool, std::vector<std::string>>;
using AuditFields = std::vector<std::pair<std::string, AuditValue>>;

class AuditLog {
 public:
  /// In the site's folder.
  explicit AuditLog(const std::filesystem::path& folder);

  /// Throws a `FileError` if another file has the log's name.
  void check_is_own() const;

  /// Adds the version and the time, and writes the line as `append_lines` does. The file is opened
  /// each time, so it may be rotated.
  void record(const std::string& event, const AuditFields& fields) const;

  /// For each result that the site began to send, its noise multiplier, if it had one.
  std::vector<std::optional<double>> multipliers_sent() const;

 private:
  std::filesystem::path file_;
};

}  // namespace hansa::sites
