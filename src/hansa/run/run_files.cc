#include "hansa/run/run_files.h"

#include <algorithm>

#include "hansa/base/file.h"
#include "hansa/formats/safetensors.h"
#include "hansa/run/checkpoint.h"
#include "hansa/run/digest.h"
#include "hansa/run/event_file.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

bool has_checksum(std::string_view name) {
  return name == layout::kMetrics || name == layout::kModel || name == layout::kExperiment ||
         name == layout::kEncoding || name == layout::kLedger || name == layout::kTracedModel ||
         name == layout::kTracedProgram ||
         std::ranges::any_of(layout::kSplits, [&](const char* split) {
           return name == layout::client_metrics(split);
         });
}

std::string describe_plain_damage(const fs::path& folder) {
  for (const char* name :
       {layout::kModel, layout::kMetrics, layout::kExperiment, layout::kEncoding}) {
    if (!fs::exists(folder / name)) return fmt::format("{} is missing", name);
  }
  try {
    read_safetensors(folder / layout::kModel);
  } catch (const ValueError&) {
    return fmt::format("{} is damaged", layout::kModel);
  }
  return "";
}

}  // namespace

bool is_run_file_name(std::string_view name) {
  return has_checksum(name) || name == layout::kRecord || name == layout::kDiagnostics ||
         name == layout::kTracedAssets || EventFile::is_own_name(name);
}

std::vector<fs::path> list_run_files(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const fs::path& file : list_checkpoints(folder))
    files.push_back(layout::kCheckpoints / file.filename());
  if (fs::exists(journal_in(folder))) files.push_back(journal_in(""));
  for (const std::string& name : list_folder(folder)) {
    if (is_run_file_name(name) && name != layout::kRecord) files.emplace_back(name);
  }
  if (fs::exists(folder / layout::kRecord)) files.emplace_back(layout::kRecord);
  return files;
}

bool has_mark(const fs::path& file, std::string_view mark) {
  constexpr int64_t kBytesRead = 1024;
  if (!fs::is_regular_file(file)) return false;
  InputFile input(file);
  std::string start(std::min(input.size(), kBytesRead), '\0');
  input.read(start.data(), start.size());
  return start.find(mark) != std::string::npos;
}

bool is_derived(const fs::path& file, const layout::Derived& kind) {
  return std::ranges::any_of(
      kind.marks, [&](std::string_view mark) { return !mark.empty() && has_mark(file, mark); });
}

std::vector<std::string> list_derived(const fs::path& folder) {
  std::vector<std::string> names = list_folder(folder);
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::none_of(layout::kDerived, [&](const layout::Derived& kind) {
      return fs::path(name).extension() == fs::path(kind.name).extension() &&
             is_derived(folder / name, kind);
    });
  });
  return names;
}

void remove_derived(const fs::path& folder, const layout::Derived& file) {
  if (is_derived(folder / file.name, file)) fs::remove(folder / file.name);
}

std::string checksum_of(const fs::path& file) {
  return fmt::format("{:016x}", digest_of_file(file));
}

Checksums checksums_in(const fs::path& folder) {
  Checksums checksums;
  for (const std::string& name : list_folder(folder)) {
    if (has_checksum(name) && fs::exists(folder / name))
      checksums[name] = checksum_of(folder / name);
  }
  return checksums;
}

std::string describe_damage(const fs::path& folder, const RunRecord& record) {
  if (record.files.empty()) return describe_plain_damage(folder);
  const Checksums now = checksums_in(folder);
  for (const auto& [name, checksum] : record.files) {
    if (!now.contains(name)) return name + " is missing";
    if (now.at(name) != checksum) return name + " is not as the run wrote it";
  }
  return "";
}

}  // namespace hansa::program
