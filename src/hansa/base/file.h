// Internal. Files whose every failure is a `FileError` that names the file and the cause.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace hansa {

/// Throws a `LimitError` if the file has more than `most_bytes`.
std::string read_small_file(const std::filesystem::path& path, int64_t most_bytes);

class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  /// Of the file as it was opened, even if it has been replaced since.
  int64_t size() const;
  void seek(int64_t offset);
  /// Throws if the file ends first.
  void read(void* into, size_t bytes);
  /// Gives the next `bytes` to `take`, a piece at a time.
  void stream(int64_t bytes, const std::function<void(std::string_view)>& take);

 private:
  std::filesystem::path path_;
  std::unique_ptr<FILE, int (*)(FILE*)> file_;
};

/// Who may read a file that is made: whoever the umask lets, or its owner alone.
enum class Readers { kUsual, kOwner };

class OutputFile {
 public:
  enum Mode { kEmpty, kAppend };
  explicit OutputFile(std::filesystem::path path, Mode mode = kEmpty,
                      Readers readers = Readers::kUsual);

  /// When this returns, other processes can read the bytes.
  void write(std::string_view bytes);
  /// When this returns, the bytes would survive a power cut.
  void sync();

 private:
  std::filesystem::path path_;
  std::unique_ptr<FILE, int (*)(FILE*)> file_;
};

/// Has `fill` write PATH.partial, which then takes the name `path`. Whenever the process dies or
/// the power fails, `path` is either as it was or whole.
void write_atomically(const std::filesystem::path& path,
                      const std::function<void(OutputFile&)>& fill,
                      Readers readers = Readers::kUsual);
void write_atomically(const std::filesystem::path& path, std::string_view content,
                      Readers readers = Readers::kUsual);
/// For a path that a user gave: atomically, unless it is a link, a pipe or a device.
void write_whole_file(const std::filesystem::path& path, std::string_view content);

/// Renames a file or a folder in one step. It replaces a file.
void move_file(const std::filesystem::path& from, const std::filesystem::path& to);
/// When this returns, the names in the folder would survive a power cut.
void sync_folder(const std::filesystem::path& folder);
/// With its parents.
void make_folder(const std::filesystem::path& folder);
/// The names in a folder, sorted; none if there is no such folder.
std::vector<std::string> list_folder(const std::filesystem::path& folder);

/// Makes a folder, and keeps other processes out of it for as long as it lives.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);

 private:
  std::shared_ptr<void> folder_;
};

/// Throws a `FileError` such as "PATH: cannot ACTION: No space left on device", from `errno`.
[[noreturn]] void fail_on_file(const std::filesystem::path& path, std::string_view action);

}  // namespace hansa
