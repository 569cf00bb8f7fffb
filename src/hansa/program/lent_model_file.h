// Internal. A model file for this process alone, whose assets therefore stay in memory.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "hansa/formats/asset.h"
#include "hansa/learning/model.h"
#include "hansa/runtime/ranks.h"

namespace hansa::program {

/// `read_model_file` can read it for as long as this lives.
class LentModelFile {
 public:
  /// With `ranks` it is for all to call, and each gets rank 0's model.
  LentModelFile(std::filesystem::path path, const learning::Model& model, Ranks* ranks);
  ~LentModelFile();
  LentModelFile(const LentModelFile&) = delete;
  LentModelFile& operator=(const LentModelFile&) = delete;

  /// Makes it a file that any process can read.
  void write_assets() const;

  /// Those that are apart from the file at that path, if it is lent.
  static std::optional<Assets> assets_of(const std::filesystem::path& path);

 private:
  std::filesystem::path path_;
};

/// A model file's bytes. If its assets are large, they are not among those, but added to `apart`.
std::string serialize_model(const learning::Model& model, Assets& apart);

}  // namespace hansa::program
