#include "hansa/program/asset_places.h"

#include <unistd.h>

#include "hansa/base/random.h"
#include "hansa/formats/asset_file.h"
#include "hansa/run/layout.h"

namespace hansa::program {
namespace {

namespace fs = std::filesystem;

/// That of the file itself, if `file` is a symbolic link.
fs::path folder_of(const fs::path& file) {
  return fs::is_symlink(file)
             ? fs::weakly_canonical(file.parent_path() / fs::read_symlink(file)).parent_path()
             : file.parent_path();
}

/// Where it should be, if it is nowhere.
fs::path find_assets(const fs::path& file, const AssetSpecs& specs) {
  const std::string name = name_for_assets(specs);
  for (const fs::path& folder : {file.parent_path(), folder_of(file)}) {
    for (const fs::path& place : {folder / name, folder / layout::kTracedAssets}) {
      if (fs::exists(place)) return place;
    }
  }
  const bool is_of_run =
      file.filename() == layout::kTracedModel || file.filename() == layout::kTracedProgram;
  return folder_of(file) / (is_of_run ? layout::kTracedAssets : name);
}

}  // namespace

std::string name_for_assets(const AssetSpecs& specs) {
  uint64_t digest = 0;
  for (const auto& entry : specs) digest = derive_key(digest, entry.first);
  return fmt::format("assets-{:016x}.safetensors", digest);
}

Assets open_assets_beside(const fs::path& file, const AssetSpecs& specs) {
  if (specs.empty()) return {};
  const auto refuse = [](const Error& error) {
    return ValueError(
        "its frozen tensors are in {}. Copy that file along with this one, or save the model again "
        "from Python",
        error.what());
  };
  try {
    return open_assets(find_assets(file, specs), specs);
  } catch (const ValueError& error) {
    throw refuse(error);
  } catch (const FileError& error) {
    throw refuse(error);
  }
}

void keep_assets_beside(const fs::path& file, const Assets& assets) {
  if (assets.empty()) return;
  if (fs::exists(file) && !fs::is_regular_file(file)) {
    throw ValueError("{}: this model's frozen tensors go beside it, so name an ordinary file",
                     file.string());
  }
  const fs::path place = folder_of(file) / name_for_assets(specs_of(assets));
  // Another process may be saving a model with the same base.
  keep_assets(place, fmt::format("{}.{}.partial", place.string(), getpid()), assets);
}

void keep_assets_of_run(const fs::path& folder, const fs::path& run, const Assets& assets) {
  if (assets.empty()) return;
  std::vector<fs::path> others = {run / layout::kTracedAssets};
  std::error_code error;
  for (fs::directory_iterator entry(run / "..", error), end; !error && entry != end;
       entry.increment(error)) {
    others.push_back(entry->path() / layout::kTracedAssets);
  }
  const fs::path file = folder / layout::kTracedAssets;
  keep_assets(file, file.string() + ".partial", assets, others);
  note_asset_file(run / layout::kTracedAssets);
}

}  // namespace hansa::program
