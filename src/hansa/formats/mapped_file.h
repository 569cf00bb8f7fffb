// Internal. A whole file in memory, to be read only. A page takes room once it is read.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string_view>

#include "hansa/tensor/buffer.h"

namespace hansa {

class MappedFile : public BufferOwner {
 public:
  /// The same for all links to a file, until it is written to.
  using Stamp = std::array<int64_t, 5>;

  /// Throws a `FileError` that names the file.
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile() override;
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return {static_cast<const char*>(start_), size_}; }
  const Stamp& stamp() const { return stamp_; }

 private:
  void* start_ = nullptr;
  size_t size_ = 0;
  Stamp stamp_{};
};

}  // namespace hansa
