// Internal. A site's record of what it ran and sent: a JSON object to a line, only ever appended.
#pragma once

#include <filesystem>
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
  explicit AuditLog(const std::filesystem::path& folder) : file_(folder / "audit.jsonl") {}

  /// Adds the version and the time. When it returns, the line would survive a power cut. The file
  /// is opened each time, so it may be rotated.
  void record(const std::string& event, const AuditFields& fields) const;

 private:
  std::filesystem::path file_;
};

}  // namespace hansa::sites
