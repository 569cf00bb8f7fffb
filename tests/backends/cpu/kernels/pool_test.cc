#include "hansa/backends/cpu/kernels/pool.h"

#include <cmath>

#include "tests/backends/cpu/kernels/support.h"

namespace hansa::kernels {
namespace {

class PoolTest : public KernelTest {
 protected:
  void check(const Window& window) {
    SCOPED_TRACE(describe(window));
    const int64_t channels = window.channels;
    // Few distinct values make ties common.
    const float choices[] = {-kInf, -2, -2, -1, -1, 0, 0, 1, 1, 2, kInf};
    std::vector<float> input(input_pixels(window) * channels);
    for (float& x : input) x = between(0, 30) == 0 ? kNan : choices[between(0, 10)];
    const auto output_grad = random_floats(output_pixels(window) * channels);

    std::vector<float> expected(output_grad.size(), -kInf);
    std::vector<Sum> expected_grad(input.size());
    for (size_t o = 0; o < expected.size(); ++o) {
      int64_t best = -1;
      for (int64_t i = 0; i < window.height.size; ++i) {
        for (int64_t j = 0; j < window.width.size; ++j) {
          const int64_t pixel = tapped_pixel(window, o / channels, i, j);
          const int64_t at = pixel * channels + o % channels;
          if (pixel < 0) continue;
          if (best < 0 || (!std::isnan(input[best]) && !(input[at] <= input[best]))) best = at;
        }
      }
      if (best < 0) continue;
      expected[o] = input[best];
      expected_grad[best].add(output_grad[o]);
    }

    const Array output(expected.size()), input_grad(input.size());
    max_pool(window, Array(input), output);
    max_pool_grad(window, Array(input), Array(output_grad), input_grad);
    EXPECT_TRUE(same_bits(output.values(), expected));
    EXPECT_TRUE(matches(input_grad, expected_grad));
  }
};

INSTANTIATE_TEST_SUITE_P(, PoolTest, testing::ValuesIn(KernelTest::targets()),
                         KernelTest::target_name);

TEST_P(PoolTest, RandomWindows) {
  for (int i = 0; i < 100; ++i)
    check({between(0, 3), random_axis(1), random_axis(1), between(0, 36)});
}

TEST_P(PoolTest, WindowsThatDoNotOverlap) {
  for (int i = 0; i < 60; ++i) {
    const auto axis = [&] {
      const int64_t size = i % 2 == 0 ? 2 : between(1, 3), output = between(1, 4);
      return WindowAxis{size * output + (between(0, 4) == 0), output, size, size};
    };
    check({2, axis(), axis(), between(1, 36)});
  }
}

TEST_P(PoolTest, LongLinesOfFewChannels) {
  for (int64_t channels = 1; channels <= 17; ++channels) {
    for (const int64_t width : {1, 2, 7, 19})
      check({2, {6, 3, 2, 2}, {2 * width, width, 2, 2}, channels});
  }
}

}  // namespace
}  // namespace hansa::kernels
