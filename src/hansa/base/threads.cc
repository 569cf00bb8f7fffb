#include "hansa/base/threads.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <utility>

#include "hansa/base/crew.h"
#include "hansa/base/error.h"
#include "hansa/base/interrupt.h"
#include "hansa/base/limits.h"
#include "hansa/base/system.h"

namespace hansa {

int available_cores() {
  int64_t cores = tbb::info::default_concurrency();
  cores = std::min(cores, container_cores().value_or(cores));
  return static_cast<int>(std::min<int64_t>(cores, limits::kThreads));
}

struct ThreadPool::Arena {
  std::optional<tbb::global_control> oversubscription;
  tbb::task_arena tasks;
  /// A helper that was summoned may start after the pool's end.
  std::shared_ptr<internal::Crew> crew;
};

namespace {

thread_local ThreadPool::Arena* employer = nullptr;

/// One of the `busy` workers, for as long as it lives.
class Worker {
 public:
  Worker(ThreadPool::Arena& arena, Interruption* interruption)
      : outer_(std::exchange(employer, &arena)),
        outer_interruption_(Interruption::exchange(interruption)) {}
  ~Worker() {
    Interruption::exchange(outer_interruption_);
    --std::exchange(employer, outer_)->crew->busy;
  }

 private:
  ThreadPool::Arena* outer_;
  Interruption* outer_interruption_;
};

/// Lets a caller that is out of work poll its interruption. It waits inside TBB, where it can help
/// the workers, and they wake it when a poll is due.
class Watch {
 public:
  explicit Watch(int workers) : unfinished_(workers) {}

  void count_out() {
    if (--unfinished_ == 0) wake();
  }

  void poll_until_done(Interruption& interruption) {
    interruption.wake_when_due([this] { wake(); });
    while (set_alarm()) {
      asleep_.wait();
      interruption.poll();
    }
    interruption.wake_when_due({});
  }

 private:
  bool set_alarm() {
    const std::lock_guard lock(mutex_);
    if (unfinished_ == 0) return false;
    alarm_ = asleep_.defer([] {});
    return true;
  }

  void wake() {
    const std::lock_guard lock(mutex_);
    if (alarm_) asleep_.run(std::exchange(alarm_, {}));
  }

  std::atomic<int> unfinished_;
  std::mutex mutex_;
  tbb::task_group asleep_;
  tbb::task_handle alarm_;
};

}  // namespace

size_t internal::threads_at_hand() {
  if (employer == nullptr) return 1;
  const size_t busy = employer->crew->busy.load(std::memory_order_relaxed);
  return (employer->crew->threads() + busy - 1) / busy;
}

size_t internal::busy_workers() { return employer == nullptr ? 1 : employer->crew->busy.load(); }

void internal::share_parts(size_t parts, const std::function<void(size_t)>& body) {
  employer->crew->share(parts, body, [](size_t post) {
    employer->tasks.enqueue([crew = employer->crew, post] { crew->serve(post); });
  });
}

ThreadPool::ThreadPool(int threads) : size_(threads), arena_(std::make_unique<Arena>()) {
  if (threads < 1 || threads > limits::kThreads) {
    throw ValueError("the number of threads must be from 1 to {}, got {}", limits::kThreads,
                     threads);
  }
  if (threads > tbb::info::default_concurrency()) {
    arena_->oversubscription.emplace(tbb::global_control::max_allowed_parallelism, threads);
  }
  arena_->tasks.initialize(threads);
  arena_->crew = std::make_shared<internal::Crew>(threads);
}

ThreadPool::~ThreadPool() = default;

void ThreadPool::run(int workers, const std::function<void()>& work) {
  arena_->crew->busy += std::max(workers, 1);
  Interruption* const interruption = Interruption::current();
  if (workers <= 1) {
    const Worker worker(*arena_, interruption);
    work();
    return;
  }
  // Every worker must run to be counted out, so a failure is kept from TBB, which would cancel
  // some.
  std::exception_ptr failure;
  std::once_flag first_failure;
  Watch watch(workers);
  const auto counted = [&] {
    try {
      const Worker worker(*arena_, interruption);
      work();
    } catch (...) {
      std::call_once(first_failure, [&] { failure = std::current_exception(); });
    }
    watch.count_out();
  };
  arena_->tasks.execute([&] {
    tbb::task_group group;
    for (int worker = 1; worker < workers; ++worker) group.run(counted);
    counted();
    if (interruption != nullptr && interruption->polls_here()) watch.poll_until_done(*interruption);
    group.wait();
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace hansa
