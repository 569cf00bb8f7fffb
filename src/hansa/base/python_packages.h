// Internal. Finds the Python packages that hold libraries for the engines, without importing them.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace hansa {

/// For a process that is a Python interpreter: its `sys.path`, which then stands for `python3`'s.
void set_python_path(std::vector<std::filesystem::path> folders);

/// The folders of the top-level package `name`, best first. A namespace package may have several.
/// The current folder is never searched, since it is no place to load code from.
std::vector<std::filesystem::path> find_python_package(std::string_view name);

}  // namespace hansa
