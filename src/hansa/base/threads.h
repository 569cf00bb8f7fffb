// Worker threads.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>

namespace hansa {

/// The cores that this process may use, by its affinity mask and its control group's CPU quota.
int available_cores();

class ThreadPool {
 public:
  /// `threads` counts the caller's thread, and may exceed the number of cores.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return size_; }

  /// Calls `work` `workers` times, side by side where threads are free, and waits for all.
  /// Rethrows an exception from any of them. Meanwhile, `work` may `share` with the other threads.
  void run(int workers, const std::function<void()>& work);

  /// Internal.
  struct Arena;

 private:
  int size_;
  std::unique_ptr<Arena> arena_;
};

namespace internal {
/// The caller's thread, and its fair share of the idle ones in the pool that it works for.
size_t threads_at_hand();
/// The workers of that pool that have not finished, and at least one.
size_t busy_workers();
void share_parts(size_t parts, const std::function<void(size_t part)>& body);
}  // namespace internal

/// Covers [0, count) with calls of `body(first, size)`: one call, or several side by side if
/// threads of the pool are idle and each gets at least `grain`. Parts begin at multiples of `step`.
/// The result must not depend on how the range is cut, and `body` must not run a graph.
template <typename Body>
void share(size_t count, size_t grain, size_t step, const Body& body) {
  const size_t steps = (count + step - 1) / step;
  const size_t most = std::min(count / std::max<size_t>(grain, 1), steps);
  const size_t parts = most < 2 ? 1 : std::min(most, internal::threads_at_hand());
  if (parts == 1) return body(size_t{0}, count);
  const auto run_part = [&](size_t part) {
    const size_t first = steps * part / parts * step;
    body(first, std::min(count, steps * (part + 1) / parts * step) - first);
  };
  internal::share_parts(parts, std::cref(run_part));
}

}  // namespace hansa
