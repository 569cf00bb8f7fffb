#include "hansa/sites/site_folder.h"

#include "hansa/base/file.h"
#include "hansa/sites/digest.h"
#include "hansa/sites/stream.h"

namespace hansa::sites {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAccepted = "programs";
constexpr const char* kRefused = "refused";
constexpr const char* kApproved = "approved";
constexpr std::string_view kApproval = "hansa site approval 1\n";

fs::path keep(const fs::path& folder, const std::string& hash, const wire::Program& program) {
  make_folder(folder);
  // Whoever finds the computation can count on the encoding.
  write_atomically(folder / (hash + ".json"), program.encoding());
  write_atomically(folder / (hash + ".pb"), program.computation());
  return folder / (hash + ".pb");
}

}  // namespace

void SiteFolder::keep_accepted(const std::string& hash, const wire::Program& program) const {
  keep(path_ / kAccepted, hash, program);
}

fs::path SiteFolder::keep_refused(const std::string& hash, const wire::Program& program) const {
  for (const fs::path name : list_folder(path_ / kRefused)) {
    if (name.stem() != hash && is_hex(name.stem().string(), kHashDigits) &&
        (name.extension() == ".pb" || name.extension() == ".json")) {
      fs::remove(path_ / kRefused / name);
    }
  }
  return keep(path_ / kRefused, hash, program);
}

std::optional<SiteFolder::Kept> SiteFolder::find_program(const std::string& hash) const {
  for (const char* folder : {kAccepted, kRefused}) {
    Kept kept{path_ / folder / (hash + ".pb")};
    if (!exists(kept.file)) continue;
    wire::Program& found = kept.program;
    found.set_computation(read_small_file(kept.file, kMostBytesToSite));
    found.set_encoding(read_small_file(path_ / folder / (hash + ".json"), kMostBytesToSite));
    if (program_hash(found.computation(), found.encoding()) == hash) return kept;
  }
  return std::nullopt;
}

bool SiteFolder::is_approved(const std::string& hash) const {
  const fs::path file = path_ / kApproved / hash;
  if (!exists(file)) return false;
  if (read_small_file(file, kPieceBytes) == kApproval) return true;
  throw FileError(
      "{}: it is damaged, or of a newer Hansa; remove it, and approve the program again",
      file.string());
}

fs::path SiteFolder::approve(const std::string& hash) const {
  make_folder(path_ / kApproved);
  write_atomically(path_ / kApproved / hash, kApproval);
  return path_ / kApproved / hash;
}

}  // namespace hansa::sites
