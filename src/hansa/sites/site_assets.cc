#include "hansa/sites/site_assets.h"

#include "hansa/base/file.h"
#include "hansa/formats/asset_file.h"
#include "hansa/sites/runner_process.h"
#include "hansa/sites/site_folder.h"

namespace hansa::sites {
namespace {

namespace fs = std::filesystem;

/// What a file takes at most beside its elements, so that tiny ones count too.
constexpr int64_t kFileBytes = 4096;
/// So that a request fits a message.
constexpr size_t kMostAsked = 1000;

}  // namespace

int64_t megabytes_of(int64_t bytes) { return (bytes + (1 << 20) - 1) >> 20; }

void check_fits(const compiler::StagedProgram& program, const AssetSpecs& assets,
                const Policy& policy) {
  int64_t sent = 0;
  for (const compiler::Stage& stage : program.stages) {
    int64_t bytes = 0;
    for (const compiler::ValueId id : stage.client.captured) {
      const Type& type = program.values[id].type;
      if (program.values[id].per_client || !type.is_tensor() || !is_plain(type.dtype()) ||
          !type.shape().is_static())
        continue;
      check_tensor_size(type.dtype(), type.shape());
      bytes += asset_bytes(type.spec());
    }
    sent = std::max(sent, bytes);
  }
  const int64_t frozen = asset_bytes(assets);
  if (frozen + sent < policy.memory_bytes) return;
  throw ValueError(
      "the task needs more than the site's {} megabytes: the model's frozen tensors take {}, and "
      "what it is sent in each round {}; the site must raise policy.megabytes",
      policy.memory_bytes >> 20, megabytes_of(frozen), megabytes_of(sent));
}

SiteAssets::SiteAssets(const fs::path& site_folder) : folder_(site_folder / kAssetsFolder) {}

fs::path SiteAssets::file_of(const std::string& hash) const {
  return folder_ / (hash + ".safetensors");
}

AssetSpecs SiteAssets::missing(const AssetSpecs& specs) const {
  AssetSpecs lacked = specs;
  std::erase_if(lacked, [&](const auto& entry) { return fs::exists(file_of(entry.first)); });
  return lacked;
}

void SiteAssets::check_room(const AssetSpecs& more, const Policy& policy) const {
  if (more.empty()) return;
  const int64_t needed = asset_bytes(more) + kFileBytes * std::ssize(more);
  int64_t kept = 0;
  for (const std::string& name : list_folder(folder_)) {
    std::error_code error;
    const auto size = static_cast<int64_t>(fs::file_size(folder_ / name, error));
    if (!error) kept += size + kFileBytes;
  }
  if (kept + needed > policy.asset_bytes) {
    throw ValueError(
        "the model's frozen tensors need {} more megabytes of disk, and the site keeps at most {}; "
        "it must raise policy.asset_megabytes, or remove files from {}/ in its folder",
        megabytes_of(needed), policy.asset_bytes >> 20, kAssetsFolder);
  }
  std::error_code error;
  const fs::space_info space = fs::space(folder_.parent_path(), error);
  if (!error && std::cmp_greater(needed, space.available)) {
    throw ValueError(
        "the model's frozen tensors need {} more megabytes of disk, which the site must free first",
        megabytes_of(needed));
  }
}

Tensor SiteAssets::open_kept(const std::string& hash, const TensorSpec& spec) const {
  try {
    return open_assets(file_of(hash), {{hash, spec}}).at(hash);
  } catch (const Error& error) {
    throw Declined{fmt::format("its file {}/{} is cut off, changed or unreadable; once the site "
                               "removes that, it fetches the asset again",
                               kAssetsFolder, file_of(hash).filename().string()),
                   error.what()};
  }
}

Tensor SiteAssets::receive(const std::string& hash, const TensorSpec& spec,
                           const PieceSource& pieces) const {
  try {
    make_folder(folder_);
    return receive_asset(file_of(hash), hash, spec, [&](const ByteSink& write) {
      receive_pieces(spec, pieces,
                     [&](size_t /*first*/, const Tensor& piece) { write(bytes_in(piece)); });
    });
  } catch (const FileError& error) {
    throw Declined{"it cannot keep the model's frozen tensors; the site's own log has the cause",
                   error.what()};
  }
}

Assets SiteAssets::open(const AssetSpecs& specs, const Policy& policy, const Fetch& fetch) const {
  // A runner that was killed may have left one.
  for (const std::string& name : list_folder(folder_)) {
    if (name.ends_with(".safetensors.partial")) fs::remove(folder_ / name);
  }
  AssetSpecs lacked = missing(specs);
  check_room(lacked, policy);
  Assets assets;
  for (const auto& [hash, spec] : specs) {
    if (!lacked.contains(hash)) assets.emplace(hash, open_kept(hash, spec));
  }
  while (!lacked.empty()) {
    std::vector<std::string> hashes;
    for (; !lacked.empty() && hashes.size() < kMostAsked; lacked.erase(lacked.begin()))
      hashes.push_back(lacked.begin()->first);
    fetch(hashes, [&](const PieceSource& pieces) {
      for (const std::string& hash : hashes)
        assets.emplace(hash, receive(hash, specs.at(hash), pieces));
    });
  }
  return assets;
}

}  // namespace hansa::sites
