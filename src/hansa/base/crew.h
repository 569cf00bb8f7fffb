// Internal. Idle threads that take parts of a busy thread's kernel. A part takes microseconds, and
// waking a thread takes longer, so a helper spins at its post for a while after each part.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <vector>

namespace hansa::internal {

class Crew {
 public:
  /// For a pool of `threads`.
  explicit Crew(size_t threads);
  ~Crew();

  size_t threads() const { return threads_; }

  /// The pool's workers that have not finished. Helpers leave when a worker needs their thread, and
  /// when no worker is left.
  std::atomic<size_t> busy = 0;

  /// Runs every part, on the caller's thread unless a helper is ready for it, and rethrows an
  /// exception from any. For each empty post that it could have used, it calls `summon(post)`,
  /// which must have some other thread `serve` there.
  void share(size_t parts, const std::function<void(size_t part)>& body,
             const std::function<void(size_t post)>& summon);

  /// Returns within milliseconds of its last part, and now and then in any case, since the thread
  /// may have a signal to look at.
  void serve(size_t post);

 private:
  struct Post;

  size_t threads_;
  std::vector<Post> posts_;
  std::atomic<size_t> helpers_ = 0;
};

}  // namespace hansa::internal
