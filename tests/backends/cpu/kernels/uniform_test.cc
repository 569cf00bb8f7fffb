#include "hansa/backends/cpu/kernels/uniform.h"

#include <bit>

#include "tests/backends/cpu/kernels/support.h"

namespace hansa::kernels {
namespace {

HANSA_ON_EVERY_TARGET(UniformTest);

TEST_P(UniformTest, GivesTheScalarGeneratorsNumbersAndLeavesItAfterThem) {
  // Some of these carry into the counter's next word.
  for (const uint64_t low : {0UL, 0xffff'fff0UL, 0x1234'5678'9abcUL, ~0UL - 20}) {
    for (const size_t count : {0, 3, 64, 257, 1000}) {
      Philox vector(0x0123'4567'89ab'cdef, 7, low), scalar = vector;
      const Array out(count);
      draw_uniform_floats(vector, {&out[0], count});
      for (size_t i = 0; i < count;) {
        for (const uint32_t word : scalar.next()) {
          if (i == count) break;
          ASSERT_EQ(out[i++], std::bit_cast<float>(0x3f80'0000 | (word & 0x7f'ffff)) - 1);
        }
      }
      EXPECT_EQ(vector.next(), scalar.next());
    }
  }
}

}  // namespace
}  // namespace hansa::kernels
