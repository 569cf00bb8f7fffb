#include "hansa/cluster/sites/audit_log.h"

#include <array>
#include <ctime>
#include <nlohmann/json.hpp>

#include "hansa/program/file.h"

namespace hansa::sites {
namespace {

constexpr int kVersion = 1;

std::string now_in_utc() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%TZ", gmtime_r(&now, &parts));
  return text.data();
}

}  // namespace

void AuditLog::record(const std::string& event, const AuditFields& fields) const {
  using Json = nlohmann::ordered_json;
  Json line = {{"version", kVersion}, {"time", now_in_utc()}, {"event", event}};
  for (const auto& [key, value] : fields)
    line[key] = std::visit([](const auto& content) { return Json(content); }, value);
  program::OutputFile file(file_, program::OutputFile::kAppend);
  file.write(line.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n');
  file.sync();
}

}  // namespace hansa::sites
