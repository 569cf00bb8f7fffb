#include "hansa/backends/xla/pjrt/installed.h"

#include <dlfcn.h>

#include <algorithm>

#include "hansa/base/error.h"
#include "hansa/base/python_packages.h"

namespace hansa::xla {
namespace {

namespace fs = std::filesystem;

/// What is in the folder with such a name, in falling order, so that cuda13 is before cuda12.
std::vector<fs::path> entries_of(const fs::path& folder, std::string_view start,
                                 std::string_view end = "") {
  std::vector<fs::path> found;
  std::error_code fault;
  for (fs::directory_iterator at(folder, fault), last; !fault && at != last; at.increment(fault)) {
    const std::string name = at->path().filename();
    if (name.starts_with(start) && name.ends_with(end)) found.push_back(at->path());
  }
  std::ranges::sort(found, std::greater());
  return found;
}

std::vector<fs::path> libraries_in(const fs::path& folder) {
  std::vector<fs::path> libraries = entries_of(folder, "", ".so");
  // libtpu's package has other libraries too.
  const auto tpu = std::ranges::find(libraries, folder / "libtpu.so");
  return tpu == libraries.end() ? libraries : std::vector{*tpu};
}

/// Of the folders that start with one of `names`, in the namespace package `package`.
std::vector<fs::path> plugins_in(std::string_view package,
                                 std::initializer_list<std::string_view> names) {
  std::vector<fs::path> plugins;
  for (const fs::path& root : find_python_package(package)) {
    for (const std::string_view name : names) {
      for (const fs::path& folder : entries_of(root, name)) {
        std::ranges::copy(entries_of(folder, "xla_", ".so"), std::back_inserter(plugins));
      }
    }
  }
  return plugins;
}

struct CudaPackages {
  /// Under nvidia/. Each comes after those that it needs.
  std::vector<const char*> libraries;
  const char* compiler;
};

/// Those that Hansa's programs can reach. The plugin's own search path finds the rest.
CudaPackages cuda_packages(std::string_view plugin_folder) {
  if (plugin_folder == "xla_cuda12") {
    return {{"cuda_runtime/lib/libcudart.so.12", "cuda_nvrtc/lib/libnvrtc.so.12",
             "nvjitlink/lib/libnvJitLink.so.12", "cublas/lib/libcublasLt.so.12",
             "cublas/lib/libcublas.so.12", "cudnn/lib/libcudnn.so.9"},
            "cuda_nvcc"};
  }
  if (plugin_folder == "xla_cuda13") {
    return {{"cu13/lib/libcudart.so.13", "cu13/lib/libnvrtc.so.13", "cu13/lib/libnvJitLink.so.13",
             "cu13/lib/libcublasLt.so.13", "cu13/lib/libcublas.so.13", "cudnn/lib/libcudnn.so.9"},
            "cu13"};
  }
  return {{}, nullptr};
}

}  // namespace

std::vector<fs::path> installed_plugins(std::string_view device_type) {
  if (device_type == "GPU") return plugins_in("jax_plugins", {"xla_cuda", "xla_rocm"});
  if (device_type == "CPU") return plugins_in("xla_plugins", {"xla_cpu"});
  std::vector<fs::path> plugins;
  for (const fs::path& folder : find_python_package("libtpu")) {
    std::ranges::copy(entries_of(folder, "libtpu.so", ".so"), std::back_inserter(plugins));
  }
  return plugins;
}

std::string how_to_install(std::string_view device_type) {
  if (device_type == "CPU") return "`pip install xla-cpu-pjrt`";
  if (device_type == "TPU") return "`pip install libtpu`";
  return "`pip install \"jax-cuda13-plugin[with-cuda]\"` (cuda12 for an NVIDIA driver before 580, "
         "or jax-rocm7-pjrt for AMD's GPUs)";
}

fs::path plugin_at(const fs::path& path) {
  std::error_code fault;
  fs::path found = fs::canonical(path, fault);
  if (fault) throw FileError("{}: there is no XLA plugin here: {}", path.string(), fault.message());
  if (!fs::is_directory(found, fault)) return found;
  const std::vector<fs::path> libraries = libraries_in(found);
  if (libraries.size() == 1) return libraries.front();
  throw FileError("{}: the folder holds {} libraries; name the file of the XLA plugin",
                  path.string(), libraries.size());
}

bool is_for_cuda(const fs::path& plugin) {
  return plugin.filename().string().find("cuda") != std::string::npos;
}

fs::path load_cuda_packages(const fs::path& plugin) {
  const CudaPackages packages = cuda_packages(plugin.parent_path().filename().native());
  if (packages.compiler == nullptr) return {};
  std::vector<fs::path> roots = find_python_package("nvidia");
  roots.insert(roots.begin(), plugin.parent_path().parent_path().parent_path() / "nvidia");
  std::error_code ignored;
  for (const fs::path library : packages.libraries) {
    // If PyTorch has loaded its copy, a second would not be the one that is found by name.
    if (dlopen(library.filename().c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr) continue;
    for (const fs::path& root : roots) {
      if (dlopen((root / library).c_str(), RTLD_LAZY | RTLD_LOCAL) != nullptr) break;
    }
  }
  for (const fs::path& root : roots) {
    if (fs::exists(root / packages.compiler / "bin/ptxas", ignored)) {
      return root / packages.compiler;
    }
  }
  return {};
}

int count_cuda_gpus() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  const auto find = [&](const char* name) {
    if (void* function = driver == nullptr ? nullptr : dlsym(driver, name)) return function;
    throw FileError(
        "there is no NVIDIA driver ({}); install one, and in a container pass the GPUs in, as "
        "`docker run --gpus all` does",
        dlerror());
  };
  constexpr int kNoDevice = 100;
  int count = 0;
  int status = reinterpret_cast<int (*)(unsigned)>(find("cuInit"))(0);
  if (status == 0) status = reinterpret_cast<int (*)(int*)>(find("cuDeviceGetCount"))(&count);
  if (status != 0 && status != kNoDevice) {
    throw FileError("NVIDIA's driver fails with CUDA's error {}; see whether `nvidia-smi` works",
                    status);
  }
  if (count == 0) {
    throw FileError("NVIDIA's driver finds no GPU; see `nvidia-smi` and CUDA_VISIBLE_DEVICES");
  }
  return count;
}

}  // namespace hansa::xla
