// Internal. Where PJRT plugins, and the libraries that they need, are installed.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hansa::xla {

/// The plugins of Python's packages for "GPU", "TPU" or "CPU", the newest platform first.
std::vector<std::filesystem::path> installed_plugins(std::string_view device_type);
/// The command that installs one.
std::string how_to_install(std::string_view device_type);

/// The library that a user means by a file or a folder. Throws a `FileError` if there is none.
std::filesystem::path plugin_at(const std::filesystem::path& path);

/// Whether the plugin's name says that it is for NVIDIA's GPUs.
bool is_for_cuda(const std::filesystem::path& plugin);
/// Loads those of CUDA's libraries that Python's packages hold, so that the plugin finds them by
/// name. Gives the folder with `ptxas` and libdevice, or an empty path if they have none.
std::filesystem::path load_cuda_packages(const std::filesystem::path& plugin);
/// Asks NVIDIA's driver, without taking any GPU's memory. Throws a `FileError` if there is no
/// driver, or it finds no GPU.
int count_cuda_gpus();

}  // namespace hansa::xla
