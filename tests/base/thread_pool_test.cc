// The pool of threads.
#include <gtest/gtest.h>

#include <atomic>
#include <latch>

#include "hansa/base/error.h"
#include "hansa/base/threads.h"

namespace hansa::test {
namespace {

TEST(ThreadPool, RunsAsManyThreadsAsAskedWhateverTheCores) {
  const int threads = available_cores() + 3;
  ThreadPool pool(threads);
  std::latch all_started(threads);
  std::atomic<int> finished = 0;
  pool.run(threads, [&] {
    all_started.arrive_and_wait();
    ++finished;
  });
  EXPECT_EQ(finished, threads);
  EXPECT_THROW(pool.run(2, [] { throw ExecutionError("failed"); }), ExecutionError);
  EXPECT_THROW(ThreadPool(0), ValueError);
}

}  // namespace
}  // namespace hansa::test
