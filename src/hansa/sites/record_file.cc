#include "hansa/sites/record_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <tuple>

#include "hansa/base/file.h"

namespace hansa::sites {
namespace {

/// Where the last whole line of the first `size` bytes ends, or -1 if they cannot be read.
off_t end_of_lines(int descriptor, off_t size) {
  for (char last = 0; size > 0; --size) {
    if (pread(descriptor, &last, 1, size - 1) != 1) return -1;
    if (last == '\n') break;
  }
  return size;
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

}  // namespace

void append_lines(const std::filesystem::path& file, std::string_view lines) {
  const int descriptor = open(file.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (descriptor < 0) fail_on_file(file, "write the file");
  const std::shared_ptr<const int> closer(&descriptor, [](const int* own) { close(*own); });
  // Some network file systems have no locks.
  flock(descriptor, LOCK_EX);

  const off_t size = lseek(descriptor, 0, SEEK_END);
  const off_t whole = end_of_lines(descriptor, size);
  if (whole < 0 || (whole < size && ftruncate(descriptor, whole) != 0))
    fail_on_file(file, "find the last whole line");
  if (!write_all(descriptor, lines) || fsync(descriptor) != 0) {
    const int cause = errno;
    // If this fails too, the next call drops the rest.
    std::ignore = ftruncate(descriptor, whole);
    errno = cause;
    fail_on_file(file, "write the file");
  }
  if (whole == 0) sync_folder(file.parent_path());
}

}  // namespace hansa::sites
