#include "hansa/formats/asset_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <set>
#include <tuple>

#include "hansa/base/file.h"
#include "hansa/base/interrupt.h"
#include "hansa/formats/archive.h"
#include "hansa/formats/mapped_file.h"
#include "hansa/formats/safetensors_header.h"

namespace hansa {
namespace {

namespace fs = std::filesystem;

/// That of Hansa's own tensors.
constexpr size_t kAlignment = 64;
constexpr const char* kVersionKey = "hansa_assets";
constexpr const char* kVersion = "1";

/// What this process has learned of files.
class Memory {
 public:
  bool has_checked(const MappedFile& file, const std::string& hash) {
    const std::lock_guard lock(mutex_);
    return checked_[file.stamp()].contains(hash);
  }
  void set_checked(const MappedFile& file, const std::string& hash) {
    const std::lock_guard lock(mutex_);
    checked_[file.stamp()].insert(hash);
  }

  /// The newest is the first.
  std::vector<fs::path> places() {
    const std::lock_guard lock(mutex_);
    return places_;
  }
  void add_place(const fs::path& file) {
    constexpr size_t kMostPlaces = 64;
    const std::lock_guard lock(mutex_);
    std::erase(places_, file);
    places_.insert(places_.begin(), file);
    if (places_.size() > kMostPlaces) places_.pop_back();
  }

 private:
  std::mutex mutex_;
  std::map<MappedFile::Stamp, std::set<std::string>> checked_;
  std::vector<fs::path> places_;
};

Memory& memory() {
  static Memory all;
  return all;
}

class AssetFile {
 public:
  explicit AssetFile(const fs::path& path)
      : path_(path), map_(std::make_shared<const MappedFile>(path)), input_(path) {
    const SafetensorsHeader header = read_safetensors_header(path, input_);
    if (input_.size() != std::ssize(map_->bytes()))
      throw DamageError("{}: the file changed while it was read", path.string());
    const auto version = header.metadata.find(kVersionKey);
    if (version != header.metadata.end() && version->second != kVersion) {
      throw ValueError("{}: it has format version {:?}, and this Hansa reads version {}",
                       path.string(), version->second, kVersion);
    }
    for (const SafetensorsHeader::Entry& entry : header.entries) {
      specs_.emplace(entry.name, entry.spec);
      offsets_.emplace(entry.name, entry.offset);
    }
  }

  const AssetSpecs& specs() const { return specs_; }

  Tensor open(const std::string& hash, const TensorSpec& spec) {
    check_interruption();
    const auto found = specs_.find(hash);
    if (found == specs_.end() || found->second != spec)
      throw DamageError("{}: the file lacks the asset {}, a {}", path_.string(), hash, spec);
    std::optional<Tensor> asset = find_asset(hash, spec);
    if (!asset) {
      asset = map(hash, spec);
    } else if (!memory().has_checked(*map_, hash) && read_hash(hash, spec) != hash) {
      distrust_asset(hash);
      asset.reset();
    }
    if (!asset) throw DamageError("{}: the asset {} has changed", path_.string(), hash);
    memory().set_checked(*map_, hash);
    return *std::move(asset);
  }

 private:
  std::optional<Tensor> map(const std::string& hash, const TensorSpec& spec) const {
    const auto offset = static_cast<size_t>(offsets_.at(hash));
    if (offset % size_of(spec.dtype) != 0)
      throw DamageError("{}: the asset {} is not aligned", path_.string(), hash);
    return adopt_asset(hash,
                       Tensor::over(spec.dtype, spec.shape, map_->bytes().data() + offset, map_));
  }

  /// Through the mapping, the elements would be resident a second time.
  std::string read_hash(const std::string& hash, const TensorSpec& spec) {
    input_.seek(offsets_.at(hash));
    return hash_elements(spec,
                         [&](const ByteSink& take) { input_.stream(asset_bytes(spec), take); });
  }

  const fs::path path_;
  const std::shared_ptr<const MappedFile> map_;
  InputFile input_;
  AssetSpecs specs_;
  std::map<std::string, int64_t> offsets_;
};

/// `is_thorough` has it check the elements too.
bool holds_just(const fs::path& path, const AssetSpecs& specs, bool is_thorough) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid())
    return false;
  try {
    AssetFile file(path);
    if (file.specs() != specs) return false;
    for (const auto& [hash, spec] : is_thorough ? specs : AssetSpecs()) file.open(hash, spec);
    return true;
  } catch (const ValueError&) {
    return false;
  } catch (const FileError&) {
    return false;
  }
}

bool link_to_any(const std::vector<fs::path>& others, const fs::path& partial,
                 const AssetSpecs& specs) {
  return std::ranges::any_of(others, [&](const fs::path& other) {
    if (!holds_just(other, specs, false) || link(other.c_str(), partial.c_str()) != 0) return false;
    if (holds_just(partial, specs, true)) return true;
    fs::remove(partial);
    return false;
  });
}

void write_assets(const fs::path& path, const AssetSpecs& specs, Readers readers,
                  const std::function<void(const std::string& hash, OutputFile&)>& write_one) {
  // The format allows no gaps, so those that would spoil the next one's alignment go last.
  std::vector<std::pair<std::string, TensorSpec>> ordered(specs.begin(), specs.end());
  const auto alignment = [](const auto& entry) {
    return std::countr_zero(static_cast<uint64_t>(asset_bytes(entry.second)) | kAlignment);
  };
  std::stable_sort(ordered.begin(), ordered.end(),
                   [&](const auto& a, const auto& b) { return alignment(a) > alignment(b); });
  OutputFile file(path, OutputFile::kEmpty, readers);
  file.write(safetensors_header(ordered, {{kVersionKey, kVersion}}, kAlignment));
  for (const auto& entry : ordered) {
    check_interruption();
    write_one(entry.first, file);
  }
  file.sync();
}

/// What `make` leaves at `partial` takes the name `file`.
void replace_through(const fs::path& partial, const fs::path& file,
                     const std::function<void()>& make) {
  std::error_code ignored;
  // One that a killed process left may be a link, through which nothing may be written.
  fs::remove(partial, ignored);
  try {
    make();
    move_file(partial, file);
  } catch (...) {
    fs::remove(partial, ignored);
    throw;
  }
  sync_folder(file.parent_path());
}

}  // namespace

Assets open_assets(const fs::path& file, const AssetSpecs& specs) {
  AssetFile opened(file);
  Assets assets;
  for (const auto& [hash, spec] : specs) assets.emplace(hash, opened.open(hash, spec));
  note_asset_file(file);
  return assets;
}

void keep_assets(const fs::path& file, const fs::path& partial, const Assets& assets,
                 const std::vector<fs::path>& elsewhere) {
  const AssetSpecs specs = specs_of(assets);
  if (!holds_just(file, specs, true)) {
    replace_through(partial, file, [&] {
      if (link_to_any(memory().places(), partial, specs) || link_to_any(elsewhere, partial, specs))
        return;
      write_assets(partial, specs, Readers::kUsual, [&](const std::string& hash, OutputFile& out) {
        out.write(bytes_in(assets.at(hash)));
      });
      const MappedFile written(partial);
      for (const auto& entry : specs) memory().set_checked(written, entry.first);
    });
  }
  note_asset_file(file);
}

void note_asset_file(const fs::path& file) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::absolute(file), error);
  if (!error) memory().add_place(real);
}

Tensor receive_asset(const fs::path& file, const std::string& hash, const TensorSpec& spec,
                     const std::function<void(const ByteSink&)>& give) {
  const fs::path partial = file.string() + ".partial";
  Tensor asset;
  replace_through(partial, file, [&] {
    write_assets(partial, {{hash, spec}}, Readers::kOwner, [&](const auto&, OutputFile& out) {
      give([&](std::string_view bytes) { out.write(bytes); });
    });
    try {
      asset = AssetFile(partial).open(hash, spec);
    } catch (const ValueError&) {
      throw DamageError("what came for the asset {} does not have that hash", hash);
    }
  });
  return asset;
}

}  // namespace hansa
