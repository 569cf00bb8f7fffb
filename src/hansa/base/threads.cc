#include "hansa/base/threads.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <mutex>
#include <optional>
#include <utility>

#include "hansa/base/denormals.h"
#include "hansa/base/error.h"
#include "hansa/base/limits.h"

namespace hansa {

int available_cores() {
  int64_t cores = tbb::info::default_concurrency();
  // A container's limit: "QUOTA PERIOD" in microseconds, or "max PERIOD".
  std::ifstream limit("/sys/fs/cgroup/cpu.max");
  int64_t quota = 0;
  int64_t period = 0;
  if (limit >> quota >> period && quota > 0 && period > 0) {
    cores = std::min(cores, (quota + period - 1) / period);
  }
  return static_cast<int>(std::min<int64_t>(cores, limits::kThreads));
}

struct ThreadPool::Arena {
  std::optional<tbb::global_control> oversubscription;
  tbb::task_arena tasks;
  size_t size = 1;
  /// Workers that have not finished.
  std::atomic<size_t> busy = 0;
};

namespace {

thread_local ThreadPool::Arena* employer = nullptr;

/// One of the `busy` workers, for as long as it lives.
class Worker {
 public:
  explicit Worker(ThreadPool::Arena& arena) : outer_(std::exchange(employer, &arena)) {}
  ~Worker() { --std::exchange(employer, outer_)->busy; }

 private:
  ThreadPool::Arena* outer_;
};

}  // namespace

size_t internal::threads_at_hand() {
  if (employer == nullptr) return 1;
  const size_t busy = employer->busy.load(std::memory_order_relaxed);
  return (employer->size + busy - 1) / busy;
}

void internal::share_parts(size_t parts, const std::function<void(size_t)>& body) {
  const bool flushes = flushes_denormals();
  const auto run_part = [&](size_t part) {
    const DenormalMode mode(flushes);
    body(part);
  };
  // Isolated, or the waiting caller might start on another worker's clients, in the same workspace.
  // A context of its own keeps a failure elsewhere from cancelling parts.
  employer->tasks.execute([&] {
    tbb::this_task_arena::isolate([&] {
      tbb::task_group_context context(tbb::task_group_context::isolated);
      tbb::parallel_for(size_t{0}, parts, run_part, tbb::simple_partitioner(), context);
    });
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
  arena_->size = threads;
}

ThreadPool::~ThreadPool() = default;

void ThreadPool::run(int workers, const std::function<void()>& work) {
  arena_->busy += std::max(workers, 1);
  if (workers <= 1) {
    const Worker worker(*arena_);
    work();
    return;
  }
  // Every worker must run to be counted out, so a failure is kept from TBB, which would cancel
  // some.
  std::exception_ptr failure;
  std::once_flag first_failure;
  const auto counted = [&] {
    const Worker worker(*arena_);
    try {
      work();
    } catch (...) {
      std::call_once(first_failure, [&] { failure = std::current_exception(); });
    }
  };
  arena_->tasks.execute([&] {
    tbb::task_group group;
    for (int worker = 1; worker < workers; ++worker) group.run(counted);
    group.run_and_wait(counted);
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace hansa
