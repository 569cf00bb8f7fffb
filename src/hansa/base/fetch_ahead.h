// Internal. Memory that a thread will read soon, and fetches into its cache while it computes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace hansa::internal {

/// A CPU waits once some twenty fetches are under way, so they are asked for a few at a time. It is
/// only a hint: the memory is never read, and may be gone by its turn.
class FetchQueue {
 public:
  static constexpr size_t kMostRanges = 256;
  static constexpr size_t kLineBytes = 64;
  static constexpr size_t kLinesAtOnce = 8;

  static FetchQueue& of_thread() {
    constinit thread_local FetchQueue queue;
    return queue;
  }

  void clear() { next_ = count_ = 0; }

  /// Asks for the first and the last cache line now, and queues those between. Does nothing if it
  /// is full.
  void add(const void* start, size_t bytes) {
    if (count_ == kMostRanges || bytes == 0) return;
    const auto first = reinterpret_cast<uintptr_t>(start);
    // Finding a page takes longer than fetching from it, and the CPU finds several at once.
    fetch(first);
    fetch(first + bytes - 1);
    const Range between{(first / kLineBytes + 1) * kLineBytes,
                        (first + bytes - 1) / kLineBytes * kLineBytes};
    if (between.next < between.end) ranges_[count_++] = between;
  }

  /// Asks for the next few cache lines, and gives their number.
  size_t advance() {
    size_t lines = 0;
    for (; lines < kLinesAtOnce && next_ < count_; ++lines) {
      Range& range = ranges_[next_];
      fetch(range.next);
      range.next += kLineBytes;
      if (range.next >= range.end) ++next_;
    }
    return lines;
  }

 private:
  struct Range {
    uintptr_t next = 0;
    uintptr_t end = 0;
  };

  // GCC takes a function that only prefetches for one without effects, and drops calls to it.
  [[gnu::always_inline]] static void fetch(uintptr_t address) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
  }

  size_t next_ = 0;
  size_t count_ = 0;
  std::array<Range, kMostRanges> ranges_{};
};

}  // namespace hansa::internal
