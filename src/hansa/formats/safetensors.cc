// The file is the header's length in 8 bytes, the header in JSON, then the tensors with no gaps.
#include "hansa/formats/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "hansa/base/file.h"
#include "hansa/formats/archive.h"
#include "hansa/formats/json_file.h"
#include "hansa/formats/safetensors_header.h"

namespace hansa {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr const char* kMetadataKey = "__metadata__";

constexpr std::array<std::pair<DType, std::string_view>, 13> kDTypeNames = {
    {{DType::kBool, "BOOL"},
     {DType::kInt8, "I8"},
     {DType::kUInt8, "U8"},
     {DType::kInt16, "I16"},
     {DType::kUInt16, "U16"},
     {DType::kInt32, "I32"},
     {DType::kUInt32, "U32"},
     {DType::kInt64, "I64"},
     {DType::kUInt64, "U64"},
     {DType::kFloat16, "F16"},
     {DType::kBFloat16, "BF16"},
     {DType::kFloat32, "F32"},
     {DType::kFloat64, "F64"}}};

std::string dtype_name(const std::string& tensor, DType dtype) {
  for (const auto& [known, name] : kDTypeNames) {
    if (known == dtype) return std::string(name);
  }
  throw TypeError("safetensors cannot hold '{}', a tensor of {}", tensor, dtype);
}

DType named_dtype(const std::string& text) {
  for (const auto& [dtype, name] : kDTypeNames) {
    if (name == text) return dtype;
  }
  throw ValueError("the dtype {:?} is not supported", text);
}

/// Where a tensor is, counted from the end of the header.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;
  std::string name;
  TensorSpec spec;
};

std::vector<int64_t> sizes_in(const nlohmann::json& array) {
  std::vector<int64_t> sizes;
  for (const nlohmann::json& item : array.get_ref<const nlohmann::json::array_t&>()) {
    if (!item.is_number_unsigned() || item.get<int64_t>() < 0) {
      throw ValueError("expected a size, got {}", item.dump());
    }
    sizes.push_back(item.get<int64_t>());
  }
  return sizes;
}

Extent read_extent(const std::string& name, const nlohmann::json& entry) {
  const TensorSpec spec{named_dtype(entry.at("dtype")), Shape(sizes_in(entry.at("shape")))};
  check_tensor_size(spec.dtype, spec.shape);
  const int64_t bytes = spec.shape.elements() * static_cast<int64_t>(size_of(spec.dtype));
  const std::vector<int64_t> offsets = sizes_in(entry.at("data_offsets"));
  if (offsets.size() != 2 || offsets[1] - offsets[0] != bytes) {
    throw ValueError("{} takes {} bytes, but its offsets are [{}]", spec, bytes, join(offsets));
  }
  return {offsets[0], offsets[1], name, spec};
}

SafetensorsHeader read_header(InputFile& file) {
  uint64_t length = 0;
  const int64_t after_length = file.size() - static_cast<int64_t>(sizeof length);
  if (after_length >= 0) file.read(&length, sizeof length);
  if (std::cmp_greater(length, after_length)) {
    throw ValueError("this is not a safetensors file, or it is cut off");
  }
  if (std::cmp_greater(length, kSafetensorsHeaderBytes)) {
    throw LimitError("the header has {} bytes, and the limit is {}", length,
                     kSafetensorsHeaderBytes);
  }
  std::string text(length, ' ');
  file.read(text.data(), text.size());
  const nlohmann::json header = parse_shallow_json(text);

  SafetensorsHeader content;
  std::vector<Extent> extents;
  for (const auto& entry : header.get_ref<const nlohmann::json::object_t&>()) {
    if (entry.first != kMetadataKey) {
      extents.push_back(with_context([&] { return fmt::format("tensor {:?}", entry.first); },
                                     [&] { return read_extent(entry.first, entry.second); }));
    } else if (!entry.second.is_null()) {
      entry.second.get_to(content.metadata);
    }
  }
  std::ranges::sort(extents, {}, [](const Extent& at) { return std::pair(at.begin, at.end); });
  int64_t end = 0;
  for (const Extent& extent : extents) {
    if (std::exchange(end, extent.end) != extent.begin) {
      throw ValueError("tensor {:?} overlaps another, or follows a gap", extent.name);
    }
  }
  if (const int64_t present = after_length - std::ssize(text); present != end) {
    throw ValueError("the header describes {} bytes of tensors, but the file has {}{}", end,
                     present, present < end ? "; it is cut off" : "");
  }
  for (const Extent& extent : extents)
    content.entries.push_back({extent.name, extent.spec, file.size() - end + extent.begin});
  return content;
}

}  // namespace

SafetensorsHeader read_safetensors_header(const std::filesystem::path& path, InputFile& file) {
  return with_json_context(path, [&] { return read_header(file); });
}

std::string safetensors_header(const std::vector<std::pair<std::string, TensorSpec>>& tensors,
                               const std::map<std::string, std::string>& metadata,
                               size_t alignment) {
  nlohmann::json header;
  header[kMetadataKey] = metadata;
  size_t offset = 0;
  for (const auto& [name, spec] : tensors) {
    const size_t end = offset + spec.shape.elements() * size_of(spec.dtype);
    header[name] = {{"dtype", dtype_name(name, spec.dtype)},
                    {"shape", spec.shape.to_vector()},
                    {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump();
  uint64_t length = text.size();
  length = (sizeof length + length + alignment - 1) / alignment * alignment - sizeof length;
  text.resize(length, ' ');
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

void write_safetensors(const std::filesystem::path& path,
                       const std::map<std::string, Tensor>& tensors,
                       const std::map<std::string, std::string>& metadata) {
  if (tensors.contains(kMetadataKey)) throw ValueError("no tensor may be named {}", kMetadataKey);
  // Readers map the file into memory. With the widest elements first, every tensor is aligned.
  std::vector<std::pair<std::string, Tensor>> ordered(tensors.begin(), tensors.end());
  std::stable_sort(ordered.begin(), ordered.end(), [](const auto& a, const auto& b) {
    return size_of(a.second.dtype()) > size_of(b.second.dtype());
  });

  std::vector<std::pair<std::string, TensorSpec>> specs;
  specs.reserve(ordered.size());
  for (const auto& [name, tensor] : ordered) specs.emplace_back(name, tensor.spec());
  const std::string header = safetensors_header(specs, metadata, 8);

  write_atomically(path, [&](OutputFile& file) {
    file.write(header);
    for (const auto& entry : ordered) {
      file.write({static_cast<const char*>(entry.second.raw()), entry.second.bytes()});
    }
  });
}

Safetensors read_safetensors(const std::filesystem::path& path) {
  InputFile file(path);
  return with_json_context(path, [&] {
    SafetensorsHeader header = read_header(file);
    Safetensors content{.metadata = std::move(header.metadata)};
    for (const SafetensorsHeader::Entry& entry : header.entries) {
      Tensor tensor(entry.spec.dtype, entry.spec.shape);
      read_elements(file, tensor);
      content.tensors.emplace(entry.name, std::move(tensor));
    }
    return content;
  });
}

}  // namespace hansa
