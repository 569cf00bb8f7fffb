// A steady training step allocates nothing. This program counts its calls of operator new.
#include <atomic>
#include <cstdlib>

#include "hansa/hansa.h"
#include "tests/support/graphs.h"

// The address sanitizer has its own operator new, and the block pool is off under it.
#ifndef __SANITIZE_ADDRESS__

namespace {

std::atomic<size_t> allocations = 0;

void* counted(size_t bytes, size_t alignment) {
  ++allocations;
  void* block = nullptr;
  if (posix_memalign(&block, std::max(alignment, sizeof(void*)), bytes) != 0)
    throw std::bad_alloc();
  return block;
}

}  // namespace

void* operator new(size_t bytes) { return counted(bytes, alignof(std::max_align_t)); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return counted(bytes, static_cast<size_t>(alignment));
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}

namespace hansa::test {
namespace {

using namespace learning;

TEST(Training, AllocatesNothingPerStep) {
  const Model model =
      sequential_classifier({300}, {dense(70, Activation::kRelu), dropout(0.1), dense(5)});
  Random random(1);
  const Value batch = Value::tuple({random_tensor(random, {4, 300}), ints({4}, {0, 1, 2, 4})});
  for (const Optimizer& optimizer : {sgd(0.01), adam()}) {
    const LearningProcess process = build_weighted_fed_avg(model, optimizer);
    Runtime runtime({.threads = 1, .seed = 1});
    const Value state = runtime.run(process.initialize);
    const auto allocations_for = [&](size_t steps) {
      const Value argument = Value::tuple(
          {state, Value::clients({Value::sequence(std::vector(steps, batch), model.batch)})});
      const size_t before = allocations;
      runtime.run(process.next, argument);
      return allocations - before;
    };
    const size_t planning = allocations_for(5);
    // The plans' constants keep some blocks of the pool, which the next call replaces.
    allocations_for(5);
    const size_t steady = allocations_for(5);
    EXPECT_LT(steady, planning);
    EXPECT_EQ(allocations_for(200), steady);
  }
}

}  // namespace
}  // namespace hansa::test

#endif
