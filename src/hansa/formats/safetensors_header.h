// Internal. The start of a safetensors file, for those who read or write the elements themselves.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "hansa/base/file.h"
#include "hansa/tensor/tensor.h"

namespace hansa {

struct SafetensorsHeader {
  struct Entry {
    std::string name;
    TensorSpec spec;
    /// From the start of the file.
    int64_t offset = 0;
  };

  /// In the order of their elements, which fill the rest of the file.
  std::vector<Entry> entries;
  std::map<std::string, std::string> metadata;
};

/// `file` is at its start, and is left at the first element. Throws as `read_safetensors` does.
SafetensorsHeader read_safetensors_header(const std::filesystem::path& path, InputFile& file);

/// All that comes before the elements. Its size is a multiple of `alignment`.
std::string safetensors_header(const std::vector<std::pair<std::string, TensorSpec>>& tensors,
                               const std::map<std::string, std::string>& metadata,
                               size_t alignment);

}  // namespace hansa
