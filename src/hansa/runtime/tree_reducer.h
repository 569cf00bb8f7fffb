// Internal. Sums over a binary tree that depends only on the clients' positions, so that the result
// has the same bits whichever threads compute which parts, in whatever order.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace hansa::internal {

/// A node at level `l` covers the 2^l positions from a multiple of 2^l, as far as there are any.
/// A node waits here only until its sibling is done, so a few per level and thread are alive.
template <typename Part>
class TreeReducer {
 public:
  /// It is shown the node that has waited longest in memory, and how many do. It may move that node
  /// elsewhere, and then gives what fetches it.
  using PutAway = std::function<std::function<Part()>(Part& oldest, size_t in_memory)>;

  explicit TreeReducer(size_t count, PutAway put_away = {})
      : count_(count), put_away_(std::move(put_away)) {}

  /// Adds the node of `size` positions from `first`. `merge(left, right)` leaves its result in
  /// `left`, and is called with no lock held. Threads may add at once.
  template <typename Merge>
  void add(size_t first, size_t size, Part part, const Merge& merge) {
    for (; size < count_; size *= 2, first -= first % size) {
      const size_t sibling = first ^ size;
      if (sibling >= count_) continue;
      std::optional<Part> other = exchange(first, sibling, size, part);
      if (!other) return;
      if (sibling < first) std::swap(part, *other);
      merge(part, *other);
    }
    root_ = std::move(part);
  }

  /// Removes a node that waits for its sibling, so that it can be added to another reducer.
  Part take(size_t first, size_t size) {
    const std::lock_guard lock(mutex_);
    return remove(first, size).value();
  }

  /// Set once every position has been added, unless there are none.
  std::optional<Part>& root() { return root_; }

 private:
  struct Waiting {
    size_t first;
    size_t size;
    Part part;
    /// Set if it was put away.
    std::function<Part()> fetch;
  };

  /// Takes the sibling if it is waiting, and else leaves `part` to wait.
  std::optional<Part> exchange(size_t first, size_t sibling, size_t size, Part& part) {
    const std::lock_guard lock(mutex_);
    std::optional<Part> found = remove(sibling, size);
    if (found) return found;
    waiting_.push_back({first, size, std::move(part)});
    if (!put_away_) return found;
    // Those that were put away are the first.
    const auto oldest =
        std::ranges::find_if(waiting_, [](const auto& node) { return !node.fetch; });
    oldest->fetch = put_away_(oldest->part, waiting_.end() - oldest);
    return found;
  }

  /// It needs the lock.
  std::optional<Part> remove(size_t first, size_t size) {
    for (auto node = waiting_.begin(); node != waiting_.end(); ++node) {
      if (node->first != first || node->size != size) continue;
      std::optional<Part> found = node->fetch ? node->fetch() : std::move(node->part);
      waiting_.erase(node);
      return found;
    }
    return std::nullopt;
  }

  size_t count_;
  PutAway put_away_;
  std::mutex mutex_;
  std::vector<Waiting> waiting_;
  std::optional<Part> root_;
};

}  // namespace hansa::internal
