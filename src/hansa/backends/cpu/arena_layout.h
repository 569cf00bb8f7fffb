// Internal. Hands out offsets in an arena that does not exist yet, reusing what has been freed.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <utility>

namespace hansa::engine {

class ArenaLayout {
 public:
  /// The offset is aligned to 64 bytes.
  size_t allocate(size_t bytes);
  void free(size_t offset, size_t bytes);
  /// The bytes that the arena needs.
  size_t size() const { return size_; }

 private:
  using Gaps = std::map<size_t, size_t>;
  void add_gap(size_t offset, size_t bytes);
  size_t remove_gap(Gaps::iterator gap);

  Gaps by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t size_ = 0;
};

}  // namespace hansa::engine
