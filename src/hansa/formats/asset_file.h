// Internal. Files of assets: safetensors files whose tensors are named by their hashes.
//
// Such a file is only ever replaced, and never changed, so several folders may have links to one.
#pragma once

#include <filesystem>
#include <vector>

#include "hansa/formats/asset.h"

namespace hansa {

/// Checks their hashes, and maps those that the process does not hold. Throws a `ValueError` or a
/// `FileError`, which names the file, if it is missing or cut off, lacks one, or one has changed.
Assets open_assets(const std::filesystem::path& file, const AssetSpecs& specs);

/// Has the file hold just these, atomically and durably. If this user has such a file already,
/// among `elsewhere` or those that the process has used, it becomes a hard link to that.
/// `partial` is its name meanwhile.
void keep_assets(const std::filesystem::path& file, const std::filesystem::path& partial,
                 const Assets& assets, const std::vector<std::filesystem::path>& elsewhere = {});
/// Tells `keep_assets` of a place to look at from now on.
void note_asset_file(const std::filesystem::path& file);

/// Writes a file of one asset, which only its owner can read, from the elements that `give` passes
/// on. Throws a `ValueError`, and leaves no file, unless they have the hash.
Tensor receive_asset(const std::filesystem::path& file, const std::string& hash,
                     const TensorSpec& spec, const std::function<void(const ByteSink&)>& give);

}  // namespace hansa
