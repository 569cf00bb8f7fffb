#include "hansa/sites/audit_log.h"

#include <array>
#include <ctime>
#include <fstream>
#include <nlohmann/json.hpp>

#include "hansa/base/error.h"
#include "hansa/sites/record_file.h"
#include "hansa/sites/site_folder.h"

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

AuditLog::AuditLog(const std::filesystem::path& folder) : file_(folder / kAuditFile) {}

void AuditLog::check_is_own() const {
  if (!is_regular_file(file_)) return;
  const std::string own = fmt::format(R"({{"version":{},"time":")", kVersion);
  std::string start(own.size(), '\0');
  start.resize(std::ifstream(file_).read(start.data(), std::ssize(start)).gcount());
  if (own.starts_with(start)) return;
  throw FileError(
      "{}: this is no audit log of this Hansa; move it, or give the site another `folder`",
      file_.string());
}

void AuditLog::record(const std::string& event, const AuditFields& fields) const {
  using Json = nlohmann::ordered_json;
  Json line = {{"version", kVersion}, {"time", now_in_utc()}, {"event", event}};
  for (const auto& [key, value] : fields)
    line[key] = std::visit([](const auto& content) { return Json(content); }, value);
  append_lines(file_, line.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n');
}

std::vector<std::optional<double>> AuditLog::multipliers_sent() const {
  std::vector<std::optional<double>> multipliers;
  if (!is_regular_file(file_)) return multipliers;
  std::ifstream lines(file_);
  for (std::string line; std::getline(lines, line);) {
    nlohmann::json entry = nlohmann::json::parse(line, nullptr, false);
    if (!entry.is_object() || entry["event"] != "sending") continue;
    const nlohmann::json& multiplier = entry["noise_multiplier"];
    multipliers.emplace_back();
    if (multiplier.is_number()) multipliers.back() = multiplier.get<double>();
  }
  return multipliers;
}

}  // namespace hansa::sites
