#include "hansa/sites/ledger.h"

#include <charconv>
#include <cmath>
#include <sstream>

#include "hansa/base/file.h"
#include "hansa/data/limits.h"
#include "hansa/privacy/accountant.h"
#include "hansa/sites/audit_log.h"
#include "hansa/sites/digest.h"
#include "hansa/sites/record_file.h"
#include "hansa/sites/site_folder.h"

namespace hansa::sites {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHeader1 = "hansa site ledger 1\n";
constexpr std::string_view kHeader = "hansa site ledger 2\n";
constexpr std::string_view kMasked = "masked ";
constexpr std::string_view kNoised = "noised ";
constexpr std::string_view kUnknownNoise = "noised";
constexpr std::string_view kUnnoised = "unnoised";

/// Version 1 has no multipliers, but the audit log does, as far back as it goes.
std::string from_version_1(const fs::path& folder, const std::string& text) {
  std::vector<std::optional<double>> sent = AuditLog(folder).multipliers_sent();
  std::string lines(kHeader);
  if (std::erase(sent, std::nullopt) > 0) lines += fmt::format("{}\n", kUnnoised);
  std::istringstream old(text.substr(kHeader1.size()));
  for (std::string line; std::getline(old, line); lines += line + '\n') {
    if (line != kUnknownNoise || sent.empty()) continue;
    line = fmt::format("{}{}", kNoised, *sent.back());
    sent.pop_back();
  }
  return lines;
}

/// Version 1 left these open to whomever the umask allowed.
void close_to_others(const fs::path& folder) {
  for (const char* name : {kAuditFile, kStatesFolder}) {
    std::error_code absent;
    fs::permissions(folder / name, fs::perms::group_all | fs::perms::others_all,
                    fs::perm_options::remove, absent);
  }
}

}  // namespace

void Spending::add(std::optional<double> multiplier) {
  if (!multiplier) {
    has_unnoised = true;
    return;
  }
  ++noised;
  precision += *multiplier > 0 ? 1 / (*multiplier * *multiplier) : INFINITY;
}

double Spending::epsilon(double delta) const {
  if (precision == 0) return 0;
  // Gaussian mechanisms compose to one, whose precision is the sum of theirs.
  const privacy::Mechanism whole{.noise_multiplier = 1 / (2 * std::sqrt(precision))};
  return privacy::Accountant(whole, delta, privacy::Accounting::kPld).epsilon(1);
}

std::string Spending::describe(double delta) const {
  std::string text =
      fmt::format("epsilon {:.4g} at delta {:g}, for {} noised result{}", epsilon(delta), delta,
                  noised - unknown, noised - unknown == 1 ? "" : "s");
  if (unknown > 0) text += fmt::format("; it leaves out {} whose noise is not on record", unknown);
  if (has_unnoised) text += "; it does not cover the results that were sent without noise";
  return text;
}

Ledger::Ledger(const fs::path& folder) : file_(folder / kLedgerFile) {
  if (!exists(file_)) write_atomically(file_, kHeader);
  std::string text = read_small_file(file_, limits::kDataFileBytes);
  // The result of a line that a crash cut short was never sent.
  text.erase(text.rfind('\n') + 1);
  if (text.starts_with(kHeader1)) {
    text = from_version_1(folder, text);
    close_to_others(folder);
    write_atomically(file_, text);
  }
  if (!text.starts_with(kHeader)) {
    throw ValueError("{}: it is damaged, or of a newer Hansa; expected it to start with {:?}",
                     file_.string(), kHeader);
  }
  std::istringstream lines(text.substr(kHeader.size()));
  int64_t number = 2;
  for (std::string line; std::getline(lines, line); ++number) {
    if (read_line(line)) continue;
    throw ValueError(
        "{}:{}: the line is damaged; put back a copy, since without it the site could send an "
        "update twice",
        file_.string(), number);
  }
}

bool Ledger::read_line(const std::string& line) {
  if (line == kUnnoised) {
    spending_.add(std::nullopt);
  } else if (line == kUnknownNoise) {
    ++spending_.noised;
    ++spending_.unknown;
  } else if (line.starts_with(kNoised)) {
    double multiplier = -1;
    const char* end = line.data() + line.size();
    if (std::from_chars(line.data() + kNoised.size(), end, multiplier).ptr != end ||
        !(multiplier >= 0)) {
      return false;
    }
    spending_.add(multiplier);
  } else if (line.starts_with(kMasked) && is_hex(line.substr(kMasked.size()), kHashDigits)) {
    masked_.insert(line.substr(kMasked.size()));
  } else {
    return false;
  }
  return true;
}

void Ledger::record(const std::vector<std::string>& masked, std::optional<double> multiplier) {
  std::string lines;
  for (const std::string& hash : masked) {
    if (!has_masked(hash)) lines += fmt::format("{}{}\n", kMasked, hash);
  }
  if (multiplier) {
    lines += fmt::format("{}{}\n", kNoised, *multiplier);
  } else if (!spending_.has_unnoised) {
    lines += fmt::format("{}\n", kUnnoised);
  }
  if (!lines.empty()) append_lines(file_, lines);
  masked_.insert(masked.begin(), masked.end());
  spending_.add(multiplier);
}

}  // namespace hansa::sites
