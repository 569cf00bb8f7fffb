#include "hansa/tensor/kept_blocks.h"

#include <gtest/gtest.h>

#include "hansa/tensor/tensor.h"

namespace hansa::internal {
namespace {

constexpr int64_t kMegabyte = 1 << 20;

Tensor megabytes(int64_t count) { return {DType::kUInt8, {count * kMegabyte}}; }

TEST(BlockPool, KeepsLargeBlocksDuringACallWithoutAddingToItsPeak) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the pool is off";
#endif
  {
    const KeptBlocks kept;
    const void* first = megabytes(300).raw();
    EXPECT_GT(pooled_bytes(), 300 * kMegabyte);
    EXPECT_EQ(megabytes(300).raw(), first);
    const Tensor other = megabytes(400);
    EXPECT_LE(pooled_bytes(), 32 * kMegabyte);
  }
  EXPECT_LE(pooled_bytes(), 256 * kMegabyte);
}

}  // namespace
}  // namespace hansa::internal
