#include "hansa/program/lent_model_file.h"

#include <mutex>

#include "hansa/base/file.h"
#include "hansa/program/asset_places.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

struct Loans {
  std::mutex mutex;
  std::map<fs::path, Assets> by_path;
};

Loans& loans() {
  // It is never freed, since Python may let go of a file after the statics have ended.
  static Loans& all = *new Loans;
  return all;
}

}  // namespace

LentModelFile::LentModelFile(fs::path path, const learning::Model& model, Ranks* ranks)
    : path_(std::move(path)) {
  Assets assets;
  std::string bytes = serialize_model(model, assets);
  if (ranks != nullptr) {
    bytes = ranks->broadcast(bytes).item<std::string>();
    assets = ranks->share_assets(assets);
  }
  write_whole_file(path_, bytes);
  path_ = fs::canonical(path_);
  const std::lock_guard lock(loans().mutex);
  loans().by_path[path_] = std::move(assets);
}

LentModelFile::~LentModelFile() {
  const std::lock_guard lock(loans().mutex);
  loans().by_path.erase(path_);
}

void LentModelFile::write_assets() const { keep_assets_beside(path_, assets_of(path_).value()); }

std::optional<Assets> LentModelFile::assets_of(const fs::path& path) {
  std::error_code ignored;
  const fs::path real = fs::canonical(path, ignored);
  const std::lock_guard lock(loans().mutex);
  const auto found = loans().by_path.find(real);
  return found == loans().by_path.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace hansa::program
