// Internal. The assets in a site's folder, a file for each.
#pragma once

#include <filesystem>

#include "hansa/formats/asset.h"
#include "hansa/sites/pieces.h"
#include "hansa/sites/policy.h"

namespace hansa::sites {

class SiteAssets {
 public:
  explicit SiteAssets(const std::filesystem::path& site_folder);

  /// Those among `specs` that have no file.
  AssetSpecs missing(const AssetSpecs& specs) const;
  /// Throws a `ValueError`, which the coordinator may see, unless the policy and the disk have room
  /// for these further ones.
  void check_room(const AssetSpecs& more, const Policy& policy) const;

  /// Has `pieces` be those of these assets, in that order, and then calls `receive`.
  using Fetch = std::function<void(const std::vector<std::string>& hashes,
                                   const std::function<void(const PieceSource& pieces)>& receive)>;
  /// Maps them all, and first fetches and keeps those that are missing. Throws `Declined` if a file
  /// is damaged or cannot be written, and a `ValueError` if there is no room or the wrong one
  /// comes.
  Assets open(const AssetSpecs& specs, const Policy& policy, const Fetch& fetch) const;

 private:
  std::filesystem::path file_of(const std::string& hash) const;
  Tensor open_kept(const std::string& hash, const TensorSpec& spec) const;
  Tensor receive(const std::string& hash, const TensorSpec& spec, const PieceSource& pieces) const;

  std::filesystem::path folder_;
};

/// Rounded up.
int64_t megabytes_of(int64_t bytes);
/// Throws a `ValueError`, which the coordinator may see, if the site's memory cannot even hold the
/// program's assets and what its stages broadcast.
void check_fits(const compiler::StagedProgram& program, const AssetSpecs& assets,
                const Policy& policy);

}  // namespace hansa::sites
