#include "hansa/backends/cpu/kernels/light_conv.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "hansa/base/threads.h"
#include "tests/backends/cpu/kernels/support.h"

namespace hansa::kernels {
namespace {

using Floats = std::vector<float>;

Floats mapped(const Floats& x, const Floats& table, Clamp clamp, const Floats& addend = {}) {
  const size_t channels = table.size() / kTableRows;
  Floats y;
  for (size_t i = 0; i < x.size(); ++i) {
    const auto at = [&](TableRow row) { return table[row * channels + i % channels]; };
    const float value = (x[i] - at(kCenter)) * at(kScale) + at(kOffset) +
                        (addend.empty() ? 0 : addend[i]) * at(kFactor);
    y.push_back(clamp == Clamp::kNone ? value
                                      : std::clamp(value, 0.0F, clamp == Clamp::kRelu ? kInf : 6));
  }
  return y;
}

class LightConvTest : public KernelTest {
 protected:
  /// Multiples of a half, which every map takes exactly, and often to a clamp's very bounds.
  Floats halves(size_t count) {
    Floats values(count);
    for (float& value : values) value = static_cast<float>(between(-6, 6)) / 2;
    return values;
  }

  /// With no `filters`, it is depthwise.
  void check(const Window& window, size_t filters) {
    SCOPED_TRACE(describe(window) + " filters " + std::to_string(filters));
    const size_t c = window.channels, n = filters == 0 ? c : filters;
    const size_t pixels = output_pixels(window), taps = window.height.size * window.width.size;
    const auto conv = filters == 0 ? depthwise_conv(window) : pointwise_conv(pixels, c, n);
    const auto clamp = static_cast<Clamp>(between(0, 2));
    const Floats x = halves(input_pixels(window) * c), table = halves(kTableRows * c);
    const Floats g = halves(pixels * n), h = halves(g.size()), g_table = halves(kTableRows * n);
    const Floats w = random_floats(taps * c * std::max<size_t>(filters, 1));
    const Floats input = mapped(x, table, clamp), grad = mapped(g, g_table, Clamp::kNone, h);

    std::vector<Sum> y(g.size()), dx(x.size()), dw(w.size()), sums(2 * c);
    const auto meet = [&](size_t in, size_t weight, size_t out) {
      y[out].add(double{input[in]} * w[weight]);
      dw[weight].add(double{input[in]} * grad[out]);
      if (clamp != Clamp::kNone && (input[in] == 0 || (clamp == Clamp::kRelu6 && input[in] == 6)))
        return;
      const double term = double{w[weight]} * grad[out];
      dx[in].add(term);
      sums[in % c].add(term);
      sums[c + in % c].add(term * (x[in] - table[in % c]));
    };
    for (int64_t out = 0; out < output_pixels(window); ++out) {
      for (int64_t tap = 0; tap < static_cast<int64_t>(taps); ++tap) {
        const int64_t in =
            tapped_pixel(window, out, tap / window.width.size, tap % window.width.size);
        for (size_t i = 0; in >= 0 && i < c; ++i) {
          if (filters == 0) meet(in * c + i, tap * c + i, out * c + i);
          for (size_t j = 0; j < filters; ++j) meet(in * c + i, i * n + j, out * n + j);
        }
      }
    }

    const Array given_x(x), given_table(table), given_g(g), given_h(h), given_g_table(g_table);
    const Array filter(w), output(y.size()), moments(2 * n), x_grad(dx.size()), w_grad(dw.size());
    const Array gate_sums(2 * c);
    const Mapped lazy_x{given_x, {given_table, nullptr, clamp}};
    const Mapped lazy_g{given_g, {given_g_table, given_h}};
    const auto run = [&] {
      conv->forward({lazy_x, filter, output, moments});
      conv->backward({lazy_x, filter, lazy_g, x_grad, w_grad, gate_sums});
      return std::array{output.values(), moments.values(), x_grad.values(), w_grad.values(),
                        gate_sums.values()};
    };
    const auto alone = run();
    EXPECT_TRUE(matches(output, y));
    EXPECT_TRUE(matches(x_grad, dx));
    EXPECT_TRUE(matches(w_grad, dw));
    EXPECT_TRUE(matches(gate_sums, sums));
    EXPECT_TRUE(matches(moments, moments_of(alone[0], n)));
    pool_.run(1, [&] { EXPECT_EQ(run(), alone); });

    const Array finished(h);
    conv->forward({lazy_x, filter, finished, nullptr, {given_g_table, finished, Clamp::kRelu6}});
    const Floats expected = mapped(alone[0], g_table, Clamp::kRelu6, h);
    for (size_t i = 0; i < expected.size(); ++i) ASSERT_NEAR(finished[i], expected[i], 1e-5);
  }

 private:
  static std::vector<Sum> moments_of(const Floats& y, size_t channels) {
    const double share = static_cast<double>(channels) / static_cast<double>(y.size());
    std::vector<Sum> all(2 * channels);
    for (size_t i = 0; i < y.size(); ++i) all[i % channels].add(y[i] * share);
    for (size_t i = 0; i < y.size(); ++i) {
      const double mean = all[i % channels].value;
      all[channels + i % channels].add((y[i] - mean) * (y[i] - mean) * share);
      all[channels + i % channels].scale += std::abs(mean) * (std::abs(y[i] - mean) + 1e-6) * share;
    }
    return all;
  }

  ThreadPool pool_{3};
};

INSTANTIATE_TEST_SUITE_P(, LightConvTest, testing::ValuesIn(KernelTest::targets()),
                         KernelTest::target_name);

TEST_P(LightConvTest, DepthwiseTakesAnyWindow) {
  for (int trial = 0; trial < 80; ++trial) {
    const Window window{between(1, 9), random_axis(3), random_axis(3), between(1, 37)};
    if (input_pixels(window) > 0 && output_pixels(window) > 0) check(window, 0);
  }
}

TEST_P(LightConvTest, DepthwiseCutsLargeImagesIntoStrips) {
  check({3, {29, 29, 3, 1, 1, 1}, {31, 31, 3, 1, 1, 1}, 41}, 0);
  check({5, {32, 16, 3, 2, 1, 0}, {33, 17, 5, 2, 1, 2}, 24}, 0);
  check({2, {40, 17, 1, 3, 1, 5}, {40, 40, 3, 1, 2, 2}, 7}, 0);
}

TEST_P(LightConvTest, PointwiseTakesAnySizes) {
  const auto row = [](int64_t pixels, int64_t channels) {
    return Window{1, {1, 1}, {pixels, pixels}, channels};
  };
  for (int trial = 0; trial < 30; ++trial)
    check(row(between(1, 130), between(1, 70)), between(1, 70));
  check(row(1601, 57), 53);
  check(row(100, 450), 19);
  check(row(30, 13), 450);
}

TEST_P(LightConvTest, MomentsSurviveALargeMeanAndClampsKeepNan) {
  Floats x(500);
  for (size_t i = 0; i < x.size(); ++i) x[i] = i % 2 == 0 ? 9999 : 10001;
  const Array one(Floats{1}), output(x.size()), moments(2);
  pointwise_conv(x.size(), 1, 1)->forward({{x.data()}, one, output, moments});
  EXPECT_NEAR(moments[0], 10000, 0.01);
  EXPECT_NEAR(moments[1], 1, 0.001);

  const Floats odd = {kNan, kInf, -kInf};
  for (const auto& [clamp, high] : {std::pair{Clamp::kRelu, kInf}, {Clamp::kRelu6, 6.0F}}) {
    pointwise_conv(3, 1, 1)->forward({{odd.data(), {.clamp = clamp}}, one, output});
    EXPECT_TRUE(std::isnan(output[0]));
    EXPECT_EQ(output[1], high);
    EXPECT_EQ(output[2], 0);
  }
}

}  // namespace
}  // namespace hansa::kernels
