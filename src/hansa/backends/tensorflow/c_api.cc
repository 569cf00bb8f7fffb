#include "hansa/backends/tensorflow/c_api.h"

#include <dlfcn.h>

#include <map>
#include <mutex>

#include "hansa/base/error.h"
#include "hansa/base/python_packages.h"
#include "hansa/base/system.h"

namespace hansa::tensorflow {
namespace {

namespace fs = std::filesystem;

fs::path installed_package() {
  const std::vector<fs::path> folders = find_python_package("tensorflow");
  if (folders.empty()) {
    throw FileError(
        "python3 has no tensorflow package; install one, or give its folder with --tensorflow");
  }
  return folders.front();
}

fs::path find_library(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return fs::absolute(path, ignored);
  for (const char* name : {"libtensorflow_cc.so.2", "libtensorflow.so.2"}) {
    if (fs::exists(path / name, ignored)) return path / name;
  }
  throw FileError("{} holds neither libtensorflow_cc.so.2 nor libtensorflow.so.2", path.string());
}

Api open_library(const fs::path& file) {
#ifdef __SANITIZE_ADDRESS__
  // AddressSanitizer ends the process rather than bind deeply.
  throw FileError("cannot load {} in a build with AddressSanitizer", file.string());
#endif
  // TensorFlow has its own protobuf, RE2 and oneDNN, and must not be bound to Hansa's.
  void* library = open_isolated_library(file);
  if (library == nullptr) throw FileError("cannot load {}", dlerror());
  const auto find = [&](const char* name) {
    if (void* function = dlsym(library, name)) return function;
    throw FileError("{} is not TensorFlow's C library: it lacks {}", file.string(), name);
  };
  Api api;
#define HANSA_FIND(result, name, parameters) \
  api.name = reinterpret_cast<decltype(api.name)>(find("TF_" #name));
  HANSA_TENSORFLOW_FUNCTIONS(HANSA_FIND)
#undef HANSA_FIND
  return api;
}

}  // namespace

const Api& load_api(const fs::path& path) {
  static std::mutex mutex;
  // TensorFlow may free a tensor through an `Api` while the process ends.
  static auto& loaded = *new std::map<fs::path, Api>();
  const std::lock_guard lock(mutex);
  if (const auto found = loaded.find(path); found != loaded.end()) return found->second;
  const Api api = open_library(find_library(path.empty() ? installed_package() : path));
  return loaded[path] = api;
}

}  // namespace hansa::tensorflow
