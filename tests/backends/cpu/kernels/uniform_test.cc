#include "hansa/backends/cpu/kernels/uniform.h"

#include <bit>

#include "tests/backends/cpu/kernels/support.h"

namespace hansa::kernels {
namespace {

HANSA_ON_EVERY_TARGET(UniformTest);

TEST_P(UniformTest, GivesTheScalarGeneratorsNumbersAndLeavesItAfterThem) {
  size_t total = 0;
  // Some of these carry into the counter's next word.
  for (const uint64_t low : {0UL, 0xffff'fff0UL, 0x1234'5678'9abcUL, ~0UL - 20}) {
    for (const size_t count : {0, 3, 64, 257, 1000}) {
      Philox vector(0x0123'4567'89ab'cdef, 7, low), scalar = vector;
      const Array out(count);
      const size_t done = draw_uniform_floats(vector, {&out[0], count});
      ASSERT_LE(done, count);
      for (size_t i = 0; i < done;) {
        for (const uint32_t word : scalar.next())
          ASSERT_EQ(out[i++], std::bit_cast<float>(0x3f80'0000 | (word & 0x7f'ffff)) - 1);
      }
      EXPECT_EQ(vector.next(), scalar.next());
      total += done;
    }
  }
  // Without vectors, it leaves all to the caller's loop.
  EXPECT_EQ(total > 2000, target_name({GetParam(), 0}) != "SCALAR") << total;
}

}  // namespace
}  // namespace hansa::kernels
