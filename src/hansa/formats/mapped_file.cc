#include "hansa/formats/mapped_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "hansa/base/file.h"

namespace hansa {

MappedFile::MappedFile(const std::filesystem::path& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  struct stat status {};
  if (!file || fstat(fileno(file.get()), &status) != 0) fail_on_file(path, "read the file");
  stamp_ = {static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino),
            status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
  if (status.st_size == 0) return;
  size_ = static_cast<size_t>(status.st_size);
  start_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0);
  if (start_ == MAP_FAILED) fail_on_file(path, "map the file into memory");
}

MappedFile::~MappedFile() {
  if (size_ > 0) munmap(start_, size_);
}

}  // namespace hansa
