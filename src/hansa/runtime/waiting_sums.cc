#include "hansa/runtime/waiting_sums.h"

#include <memory>

#include "hansa/runtime/spill_file.h"

namespace hansa::internal {
namespace {

using Tensors = std::vector<Tensor>;

constexpr size_t kMostBytesInMemory = size_t{256} << 20;

bool can_go_to_file(const Tensor& tensor) { return is_plain(tensor.dtype()) && tensor.is_host(); }

size_t bytes_for_file(const Tensors& sum) {
  size_t bytes = 0;
  for (const Tensor& tensor : sum) bytes += can_go_to_file(tensor) ? tensor.bytes() : 0;
  return bytes;
}

/// Null if it fails.
std::shared_ptr<SpillFile> write(const Tensors& sum) {
  try {
    auto file = std::make_shared<SpillFile>("", static_cast<int64_t>(bytes_for_file(sum)));
    int64_t offset = 0;
    for (const Tensor& tensor : sum) {
      if (!can_go_to_file(tensor)) continue;
      file->write(tensor.raw(), tensor.bytes(), offset);
      offset += static_cast<int64_t>(tensor.bytes());
    }
    return file;
  } catch (const FileError&) {
    return nullptr;
  }
}

}  // namespace

bool may_wait_in_memory(const Tensors& sum, size_t count, size_t workers) {
  return count < 2 * workers || count * bytes_for_file(sum) <= kMostBytesInMemory;
}

std::function<Tensors()> put_in_file(Tensors sum) {
  const std::shared_ptr<SpillFile> file = write(sum);
  std::vector<std::pair<size_t, TensorSpec>> stored;
  for (size_t index = 0; file && index < sum.size(); ++index) {
    if (!can_go_to_file(sum[index])) continue;
    stored.emplace_back(index, sum[index].spec());
    sum[index].reset();
  }
  return [file, stored, sum = std::move(sum)]() mutable {
    int64_t offset = 0;
    for (const auto& [index, spec] : stored) {
      Tensor& tensor = sum[index] = Tensor(spec.dtype, spec.shape);
      file->read(tensor.mutable_raw(), tensor.bytes(), offset);
      offset += static_cast<int64_t>(tensor.bytes());
    }
    return std::move(sum);
  };
}

}  // namespace hansa::internal
