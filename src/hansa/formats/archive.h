// Internal. The file format of checkpoints: values one after another, under one checksum.
//
//   file    "HANSACKP", u32 version, values, u32 CRC-32 of all that comes before
//   value   u8 0, u32 dtype, u32 rank, an i64 for each dimension, the elements
//         | u8 1, u64 fields, a text and a value for each
//   text    u64 length, the bytes
//
// Numbers are little-endian, and a string tensor's elements are texts. Every version has the same
// first twelve bytes and last four, so that a newer file is not taken for a damaged one.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "hansa/base/file.h"
#include "hansa/types/value.h"

namespace hansa {

/// Raise it when this format changes, or what a checkpoint keeps in it.
inline constexpr uint32_t kCheckpointVersion = 2;

/// A file is cut off, or its bytes are not those that were written.
class DamageError : public ValueError {
 public:
  using ValueError::ValueError;
};

/// The CRC-32 of some bytes, whose own is `before`, followed by `bytes`.
uint32_t extend_checksum(uint32_t before, std::string_view bytes);

/// Fills a new tensor of numbers or booleans with the file's next bytes.
void read_elements(InputFile& file, Tensor& tensor);

/// `fill` passes each value, a tensor or structs of them, to the function that it is given. None is
/// kept in memory, and the file appears only once it is whole and on disk. Only its owner may read
/// it.
using AddValue = std::function<void(const Value&)>;
void write_archive(const std::filesystem::path& path,
                   const std::function<void(const AddValue& add)>& fill);

class ArchiveReader {
 public:
  /// Checks the whole file first. Throws a `DamageError`, or a `ValueError` for a newer version.
  explicit ArchiveReader(const std::filesystem::path& path);

  uint32_t version() const { return version_; }
  bool at_end() const { return left_ == 0; }
  Value next();

 private:
  /// Throws unless `count` things of `size` bytes may still follow.
  void expect(uint64_t count, uint64_t size) const;
  template <typename T>
  T number();
  std::string text();
  Tensor tensor();
  Value value(int depth);

  std::filesystem::path path_;
  InputFile file_;
  uint64_t left_ = 0;
  uint32_t version_ = 0;
};

}  // namespace hansa
