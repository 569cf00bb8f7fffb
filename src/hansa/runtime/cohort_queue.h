// Internal. Hands a cohort out to workers: any very long clients first, and then the rest in order.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <exception>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

namespace hansa::internal {

class CohortQueue {
 public:
  /// A whole node of the reduction tree: `size` is a power of two that divides `first`.
  struct Run {
    size_t first;
    size_t size;
  };

  /// With `ordered`, clients go out one at a time, and never far past the last that was folded.
  /// `costs` is empty, or has one for each client. The positions in `skipped`, which are in order,
  /// never go out.
  CohortQueue(size_t count, size_t workers, bool ordered, std::span<const double> costs = {},
              std::vector<size_t> skipped = {});

  /// Nothing once all clients are taken, or all before one that has failed.
  std::optional<Run> take();
  /// The first `count` clients have been folded.
  void set_folded(size_t count);

  /// Records the exception being handled, unless an earlier position has failed.
  void fail(size_t position);
  /// Throws the recorded exception, if any. Call it once the workers are done.
  void rethrow() const;
  size_t failed_position() const { return failed_position_; }

 private:
  size_t count_;
  size_t workers_;
  bool ordered_;
  std::mutex mutex_;
  std::condition_variable moved_on_;
  /// The clients that go first and are not taken yet, the longest last; and all of them and
  /// the skipped ones, in order.
  std::vector<size_t> urgent_;
  std::vector<size_t> early_;
  size_t next_ = 0;
  size_t folded_ = 0;
  size_t failed_position_ = 0;
  std::exception_ptr failure_;
};

}  // namespace hansa::internal
