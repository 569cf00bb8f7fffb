#include "hansa/backends/cpu/arena_layout.h"

#include <algorithm>

#include "hansa/tensor/block_pool.h"

namespace hansa::engine {
namespace {

/// Even an empty tensor gets a place of its own.
size_t padded(size_t bytes) {
  constexpr size_t kUnit = internal::kBlockAlignment;
  return std::max<size_t>(1, (bytes + kUnit - 1) / kUnit) * kUnit;
}

}  // namespace

size_t ArenaLayout::allocate(size_t bytes) {
  bytes = padded(bytes);
  if (const auto best = by_size_.lower_bound({bytes, 0}); best != by_size_.end()) {
    const size_t offset = best->second;
    const size_t left = remove_gap(by_offset_.find(offset)) - bytes;
    if (left > 0) add_gap(offset + bytes, left);
    return offset;
  }
  if (!by_offset_.empty()) {
    const auto last = std::prev(by_offset_.end());
    if (last->first + last->second == size_) size_ -= remove_gap(last);
  }
  return std::exchange(size_, size_ + bytes);
}

void ArenaLayout::free(size_t offset, size_t bytes) {
  bytes = padded(bytes);
  if (const auto after = by_offset_.find(offset + bytes); after != by_offset_.end())
    bytes += remove_gap(after);
  if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
    --before;
    if (before->first + before->second == offset) {
      offset = before->first;
      bytes += remove_gap(before);
    }
  }
  add_gap(offset, bytes);
}

void ArenaLayout::add_gap(size_t offset, size_t bytes) {
  by_offset_.emplace(offset, bytes);
  by_size_.emplace(bytes, offset);
}

size_t ArenaLayout::remove_gap(Gaps::iterator gap) {
  const size_t bytes = gap->second;
  by_size_.erase({bytes, gap->first});
  by_offset_.erase(gap);
  return bytes;
}

}  // namespace hansa::engine
