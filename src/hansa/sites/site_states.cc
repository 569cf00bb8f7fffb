#include "hansa/sites/site_states.h"

#include "hansa/formats/archive.h"
#include "hansa/sites/site_folder.h"

namespace hansa::sites {
namespace {

namespace fs = std::filesystem;

/// A file is ROUND-ATTEMPT and one of these.
constexpr std::string_view kPending = ".pending";
constexpr std::string_view kCounted = ".counted";
/// A coordinator whose newest checkpoint is damaged falls back to the one before.
constexpr int kCountedKept = 3;

}  // namespace

SiteStates::SiteStates(const fs::path& folder, const std::string& run)
    : folder_(folder / kStatesFolder / run) {}

std::optional<std::vector<Tensor>> SiteStates::go_on_from(uint64_t attempt) const {
  const std::string wanted = fmt::format("-{:016x}", attempt);
  std::optional<std::vector<Tensor>> leaves;
  std::vector<std::string> names = list_folder(folder_);
  std::ranges::reverse(names);
  int kept = 0;
  for (const fs::path name : names) {
    if (name.stem().string().ends_with(wanted)) {
      const fs::path counted = folder_ / fs::path(name).replace_extension(kCounted);
      if (name.extension() == kPending) move_file(folder_ / name, counted);
      ArchiveReader reader(counted);
      for (leaves.emplace(); !reader.at_end();) leaves->push_back(reader.next().tensor());
      ++kept;
    } else if (name.extension() != kCounted || ++kept > kCountedKept) {
      fs::remove(folder_ / name);
    }
  }
  return leaves;
}

void SiteStates::save(uint64_t round, uint64_t attempt, const std::vector<Tensor>& leaves) const {
  make_folder(folder_);
  write_archive(folder_ / fmt::format("{:012}-{:016x}{}", round, attempt, kPending),
                [&](const AddValue& add) {
                  for (const Tensor& leaf : leaves) add(leaf);
                });
}

}  // namespace hansa::sites
