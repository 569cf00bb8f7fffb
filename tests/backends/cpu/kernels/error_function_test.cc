#include "hansa/backends/cpu/kernels/error_function.h"

#include <cmath>
#include <limits>

#include "tests/backends/cpu/kernels/support.h"

namespace hansa::kernels {
namespace {

HANSA_ON_EVERY_TARGET(ErrorFunctionTest);

TEST_P(ErrorFunctionTest, IsAccurateFarIntoTheTail) {
  std::vector<float> x;
  for (int step = -6000; step <= 11'000; ++step) x.push_back(static_cast<float>(step) * 0.001F);
  std::vector<float> y(x.size());
  erfc(x.data(), y.data(), x.size());
  for (size_t index = 0; index < x.size(); ++index) {
    const double expected = std::erfc(double{x[index]});
    ASSERT_NEAR(y[index], expected, 6e-7 * expected + 3e-45) << x[index];
  }
}

TEST_P(ErrorFunctionTest, HasItsLimitsAndKeepsNan) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::vector<float> x = {kInfinity, -kInfinity, std::nanf("")};
  erfc(x.data(), x.data(), x.size());
  EXPECT_EQ(x[0], 0);
  EXPECT_EQ(x[1], 2);
  EXPECT_TRUE(std::isnan(x[2]));
}

}  // namespace
}  // namespace hansa::kernels
