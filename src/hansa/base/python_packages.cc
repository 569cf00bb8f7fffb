#include "hansa/base/python_packages.h"

#include <cstdio>
#include <mutex>
#include <optional>
#include <string>

namespace hansa {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAskPython =
    "python3 -c 'import sys; sys.stdout.buffer.write(b\"\".join("
    "folder.encode(sys.getfilesystemencoding(), \"surrogateescape\") + bytes(1) "
    "for folder in sys.path))' 2>/dev/null";

std::mutex path_mutex;
std::optional<std::vector<fs::path>> own_path;

std::vector<fs::path> python_path() {
  if (const std::lock_guard lock(path_mutex); own_path) return *own_path;
  std::vector<fs::path> folders;
  if (FILE* python = popen(kAskPython, "r")) {
    std::string folder;
    for (int letter = 0; (letter = std::fgetc(python)) != EOF;) {
      if (letter != 0) {
        folder += static_cast<char>(letter);
        continue;
      }
      folders.emplace_back(folder);
      folder.clear();
    }
    pclose(python);
  }
  return folders;
}

}  // namespace

void set_python_path(std::vector<fs::path> folders) {
  const std::lock_guard lock(path_mutex);
  own_path = std::move(folders);
}

std::vector<fs::path> find_python_package(std::string_view name) {
  std::vector<fs::path> found;
  for (const fs::path& folder : python_path()) {
    std::error_code ignored;
    if (!folder.is_absolute() || !fs::is_directory(folder / name, ignored)) continue;
    // As in Python, a regular package hides the bare folders of its name.
    if (fs::exists(folder / name / "__init__.py", ignored)) return {folder / name};
    found.push_back(folder / name);
  }
  return found;
}

}  // namespace hansa
