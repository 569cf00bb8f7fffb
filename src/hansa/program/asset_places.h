// Internal. Where the assets of a model file and of a run's program lie: beside them, in one file.
#pragma once

#include <filesystem>
#include <string>

#include "hansa/formats/asset.h"

namespace hansa::program {

/// Such as "assets-0123456789abcdef.safetensors". Their hashes give the name, so that models with
/// one base share a file, and saving a model spoils no other.
std::string name_for_assets(const AssetSpecs& specs);

/// Those that `file` refers to, from the file of that name or from a run's. Throws a `ValueError`,
/// with the file and the remedy, if one is missing, cut off or changed.
Assets open_assets_beside(const std::filesystem::path& file, const AssetSpecs& specs);
void keep_assets_beside(const std::filesystem::path& file, const Assets& assets);

/// Writes the run's file in `folder`, unless there are none. It is a hard link, if it can be, to
/// that of the run in `run`, which it will replace, or of a run beside that.
void keep_assets_of_run(const std::filesystem::path& folder, const std::filesystem::path& run,
                        const Assets& assets);

}  // namespace hansa::program
