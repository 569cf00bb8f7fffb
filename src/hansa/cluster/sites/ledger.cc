#include "hansa/cluster/sites/ledger.h"

#include <sstream>

#include "hansa/cluster/sites/digest.h"
#include "hansa/data/limits.h"
#include "hansa/program/file.h"

namespace hansa::sites {
namespace {

constexpr std::string_view kHeader = "hansa site ledger 1\n";
constexpr std::string_view kMasked = "masked ";
constexpr std::string_view kNoised = "noised";

}  // namespace

Ledger::Ledger(const std::filesystem::path& folder) : file_(folder / "ledger") {
  if (!exists(file_)) program::write_atomically(file_, kHeader);
  std::string text = program::read_small_file(file_, limits::kDataFileBytes);
  if (!text.starts_with(kHeader)) {
    throw ValueError("{}: it is damaged, or of a newer Hansa; expected it to start with {:?}",
                     file_.string(), kHeader);
  }
  // The result of a line that a crash cut short was never sent.
  if (!text.ends_with('\n')) {
    text.erase(text.rfind('\n') + 1);
    program::write_atomically(file_, text);
  }
  std::istringstream lines(text.substr(kHeader.size()));
  int64_t number = 2;
  for (std::string line; std::getline(lines, line); ++number) {
    if (line == kNoised) {
      ++noised_;
    } else if (line.starts_with(kMasked) && is_hex(line.substr(kMasked.size()), kHashDigits)) {
      masked_.insert(line.substr(kMasked.size()));
    } else {
      throw ValueError(
          "{}:{}: the line is damaged; put back a copy, since without it the site could send an "
          "update twice",
          file_.string(), number);
    }
  }
}

void Ledger::record(const std::vector<std::string>& masked, bool noised) {
  std::string lines;
  for (const std::string& hash : masked) {
    if (masked_.insert(hash).second) lines += fmt::format("{}{}\n", kMasked, hash);
  }
  if (noised) {
    ++noised_;
    lines += fmt::format("{}\n", kNoised);
  }
  if (lines.empty()) return;
  program::OutputFile file(file_, program::OutputFile::kAppend);
  file.write(lines);
  file.sync();
}

}  // namespace hansa::sites
