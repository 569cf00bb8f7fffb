// The safetensors format, which NumPy, PyTorch, JAX and TensorFlow read through its Python package.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "hansa/tensor/tensor.h"

namespace hansa {

/// The most bytes in a file's header.
inline constexpr int64_t kSafetensorsHeaderBytes = int64_t{16} << 20;

/// Writes the file atomically and durably. Its bytes depend on nothing but the arguments.
/// Throws a `TypeError`, before touching the file, unless all tensors are real or boolean.
void write_safetensors(const std::filesystem::path& path,
                       const std::map<std::string, Tensor>& tensors,
                       const std::map<std::string, std::string>& metadata);

struct Safetensors {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata;
};

/// Throws a `ValueError`, which names the file, if it is cut off, damaged or something else. It
/// allocates no more for tensors than the file's size.
Safetensors read_safetensors(const std::filesystem::path& path);

}  // namespace hansa
