#include "hansa/backends/cpu/kernels/reduce.h"

#include <cmath>
#include <limits>

#include "tests/backends/cpu/kernels/support.h"

namespace hansa::kernels {
namespace {

HANSA_ON_EVERY_TARGET(ReduceTest);

TEST_P(ReduceTest, SumsAnyLengthAtAnyAlignment) {
  for (size_t count = 0; count < 6000; count += 1 + count / 8) {
    const auto x = random_floats(count);
    Sum expected;
    for (const float value : x) expected.add(value);
    const float total = sum(Array(x), count);
    EXPECT_TRUE(matches(&total, {expected})) << count;
    EXPECT_EQ(sum(Array(x, 3), count), total) << count;
  }
}

TEST_P(ReduceTest, ALongSumDoesNotDrift) {
  const std::vector<float> x(2'000'000, 0.1f);
  EXPECT_NEAR(sum(x.data(), x.size()), 2e6 * 0.1f, 0.1);
}

TEST_P(ReduceTest, SumsRows) {
  for (const size_t rows : {0, 1, 3, 10, 64, 65, 203}) {
    for (const size_t columns : {0, 1, 2, 10, 16, 37}) {
      const auto x = random_floats(rows * columns);
      std::vector<Sum> expected(columns);
      for (size_t i = 0; i < x.size(); ++i) expected[i % columns].add(x[i]);
      const Array out(columns);
      sum_rows(Array(x), rows, columns, out);
      EXPECT_TRUE(matches(out, expected)) << rows << " x " << columns;
    }
  }
}

TEST_P(ReduceTest, FindsAnExtremeOrNanAnywhere) {
  EXPECT_EQ(largest(nullptr, 0, -kInf), -kInf);
  for (size_t count = 1; count < 150; count += 1 + count / 16) {
    const Array x(std::vector<float>(count, -3));
    ASSERT_EQ(largest(x, count, -kInf), -3);
    ASSERT_EQ(smallest(x, count, -4), -4);
    ASSERT_TRUE(std::isnan(largest(x, count, kNan)));
    for (size_t i = 0; i < count; ++i) {
      x[i] = -2;
      ASSERT_EQ(largest(x, count, -kInf), -2) << i << " of " << count;
      x[i] = -kInf;
      ASSERT_EQ(smallest(x, count, kInf), -kInf) << i << " of " << count;
      x[i] = kNan;
      ASSERT_TRUE(std::isnan(largest(x, count, 0)) && std::isnan(smallest(x, count, 0)));
      x[i] = -3;
    }
  }
}

TEST_P(ReduceTest, FindsANonFiniteValueAnywhere) {
  for (size_t count = 0; count < 70; ++count) {
    const Array x(random_floats(count, std::numeric_limits<float>::max()));
    ASSERT_TRUE(all_finite(x, count));
    for (size_t i = 0; i < count; ++i) {
      for (const float bad : {kInf, -kInf, kNan}) {
        x[i] = bad;
        ASSERT_FALSE(all_finite(x, count)) << i << " of " << count;
      }
      x[i] = std::numeric_limits<float>::denorm_min();
    }
    ASSERT_TRUE(all_finite(x, count));
  }
}

}  // namespace
}  // namespace hansa::kernels
