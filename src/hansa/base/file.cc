#include "hansa/base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "hansa/base/error.h"

namespace hansa {
namespace {

std::shared_ptr<DIR> open_folder(const std::filesystem::path& folder) {
  DIR* handle = opendir(folder.empty() ? "." : folder.c_str());
  if (handle == nullptr) fail_on_file(folder, "open the folder");
  return {handle, closedir};
}

void write_through(const std::filesystem::path& partial, const std::filesystem::path& path,
                   const std::function<void(OutputFile&)>& fill, Readers readers) {
  OutputFile file(partial, OutputFile::kEmpty, readers);
  try {
    fill(file);
    file.sync();
    move_file(partial, path);
  } catch (...) {
    // On a full disk, the space is needed.
    std::error_code ignored;
    std::filesystem::remove(partial, ignored);
    throw;
  }
  sync_folder(path.parent_path());
}

}  // namespace

void fail_on_file(const std::filesystem::path& path, std::string_view action) {
  const std::string cause = std::generic_category().message(errno);
  throw FileError("{}: cannot {}: {}", path.string(), action, cause);
}

std::string read_small_file(const std::filesystem::path& path, int64_t most_bytes) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) fail_on_file(path, "read the file");
  // A pipe has no size, so it meets the limit only as it is read.
  std::error_code no_size;
  const uintmax_t size = std::filesystem::file_size(path, no_size);
  bool too_large = !no_size && std::cmp_greater(size, most_bytes);
  std::string content;
  std::array<char, 1 << 16> chunk;
  while (!too_large && std::feof(file.get()) == 0) {
    content.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file.get()));
    if (std::ferror(file.get()) != 0) fail_on_file(path, "read the file");
    too_large = std::ssize(content) > most_bytes;
  }
  if (too_large) {
    throw LimitError("{}: the file is larger than the limit of {} bytes; is it the right one?",
                     path.string(), most_bytes);
  }
  return content;
}

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe"), std::fclose) {
  if (!file_) fail_on_file(path_, "read the file");
}

int64_t InputFile::size() const {
  struct stat status {};
  if (fstat(fileno(file_.get()), &status) != 0) fail_on_file(path_, "read the file");
  return status.st_size;
}

void InputFile::seek(int64_t offset) {
  if (fseeko(file_.get(), offset, SEEK_SET) != 0) fail_on_file(path_, "read the file");
}

void InputFile::read(void* into, size_t bytes) {
  if (bytes == 0 || std::fread(into, 1, bytes, file_.get()) == bytes) return;
  if (std::ferror(file_.get()) != 0) fail_on_file(path_, "read the file");
  throw FileError("{}: the file became shorter while it was read", path_.string());
}

void InputFile::stream(int64_t bytes, const std::function<void(std::string_view)>& take) {
  std::string piece;
  for (int64_t left = bytes; left > 0; left -= std::ssize(piece)) {
    piece.resize(std::min<int64_t>(left, 1 << 18));
    read(piece.data(), piece.size());
    take(piece);
  }
}

OutputFile::OutputFile(std::filesystem::path path, Mode mode, Readers readers)
    : path_(std::move(path)), file_(nullptr, std::fclose) {
  const int descriptor =
      open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | (mode == kAppend ? O_APPEND : O_TRUNC),
           readers == Readers::kOwner ? 0600 : 0666);
  if (descriptor >= 0) file_.reset(fdopen(descriptor, mode == kAppend ? "ab" : "wb"));
  if (!file_) fail_on_file(path_, "write the file");
}

void OutputFile::write(std::string_view bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size() ||
      std::fflush(file_.get()) != 0) {
    fail_on_file(path_, "write the file");
  }
}

void OutputFile::sync() {
  if (fsync(fileno(file_.get())) != 0) fail_on_file(path_, "write the file");
}

void write_atomically(const std::filesystem::path& path,
                      const std::function<void(OutputFile&)>& fill, Readers readers) {
  write_through(path.string() + ".partial", path, fill, readers);
}

void write_atomically(const std::filesystem::path& path, std::string_view content,
                      Readers readers) {
  write_atomically(
      path, [&](OutputFile& file) { file.write(content); }, readers);
}

void write_whole_file(const std::filesystem::path& path, std::string_view content) {
  const std::filesystem::file_status status = std::filesystem::symlink_status(path);
  if (exists(status) && !is_regular_file(status)) return OutputFile(path).write(content);
  // In a user's folder, PATH.partial may be another file of theirs.
  write_through(
      fmt::format("{}.{}.partial", path.string(), getpid()), path,
      [&](OutputFile& file) { file.write(content); }, Readers::kUsual);
}

void move_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) fail_on_file(to, "replace the file");
}

void sync_folder(const std::filesystem::path& folder) {
  // EINVAL says that this file system has no such thing as syncing a folder.
  if (fsync(dirfd(open_folder(folder).get())) != 0 && errno != EINVAL) {
    fail_on_file(folder, "write the folder");
  }
}

void make_folder(const std::filesystem::path& folder) {
  std::error_code error;
  if (std::filesystem::create_directories(folder, error)) sync_folder(folder / "..");
  if (error) {
    throw FileError("{}: cannot make the output folder: {}", folder.string(), error.message());
  }
}

std::vector<std::string> list_folder(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  if (!std::filesystem::is_directory(folder)) return names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

FolderLock::FolderLock(const std::filesystem::path& folder) {
  make_folder(folder);
  const std::shared_ptr<DIR> handle = open_folder(folder);
  // Some network file systems have no locks; a run goes on without one there.
  if (flock(dirfd(handle.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw FileError("{}: another run is writing to this folder; wait for it, or choose another",
                    folder.string());
  }
  folder_ = handle;
}

}  // namespace hansa
