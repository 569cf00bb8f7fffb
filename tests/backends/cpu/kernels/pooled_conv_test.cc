#include "hansa/backends/cpu/kernels/pooled_conv.h"

#include <algorithm>
#include <cmath>

#include "hansa/backends/cpu/kernels/pool.h"
#include "hansa/base/threads.h"
#include "tests/backends/cpu/kernels/conv_support.h"

namespace hansa::kernels {
namespace {

Window pooling_of(const ConvShape& shape) {
  const auto halved = [](int64_t size) { return WindowAxis{size, size / 2, 2, 2}; };
  const Window& window = shape.window;
  return {window.batch, halved(window.height.output), halved(window.width.output), shape.filters};
}

size_t pooled_size(const ConvShape& shape) {
  return output_pixels(pooling_of(shape)) * shape.filters;
}

/// Where a pooled value's choice lies in the convolution's result.
size_t place_of(const ConvShape& shape, size_t at, int32_t choice) {
  const auto pixel = static_cast<int64_t>(at) / shape.filters;
  return tapped_pixel(pooling_of(shape), pixel, choice / 2, choice % 2) * shape.filters +
         at % shape.filters;
}

class PooledConvTest : public ConvTest {
 protected:
  WindowAxis axis(int64_t size, int64_t stride = 1) {
    const int64_t input = between(size + stride, 15), pad = coin() ? 0 : between(0, size / 2);
    return {input, (2 * pad + input - size) / stride + 1, size, stride, 1, pad};
  }

  void check_forward(const ConvProblem& problem, const ConvMethod& method) {
    const ConvShape& shape = problem.shape;
    SCOPED_TRACE(testing::Message() << describe(shape.window) << ", " << shape.filters);
    const Arrays given = random_arrays(shape, problem.has_bias);
    const std::vector<Sum> full = reference(shape, given, problem.activation).output;
    std::vector<int32_t> choices(pooled_size(shape), -1);
    const auto pooled =
        run_method(method, ConvPass::kForward, given, choices.size(), choices.data());
    for (size_t at = 0; at < choices.size(); ++at) {
      ASSERT_TRUE(choices[at] >= 0 && choices[at] < 4) << at;
      ASSERT_TRUE(matches(&pooled[at], {full[place_of(shape, at, choices[at])]})) << at;
      for (int32_t other = 0; other < 4; ++other) {
        const Sum& sum = full[place_of(shape, at, other)];
        ASSERT_LE(sum.value, pooled[at] + 1e-6 * sum.scale) << at;
      }
      if (pooled[at] == 0) {
        ASSERT_EQ(choices[at], 0) << at;
      }
    }
    pool_.run(1, [&] {
      EXPECT_TRUE(same_bits(run_method(method, ConvPass::kForward, given, choices.size()), pooled));
    });
  }

  ThreadPool pool_{3};
};

INSTANTIATE_TEST_SUITE_P(, PooledConvTest, testing::ValuesIn(KernelTest::targets()),
                         KernelTest::target_name);

TEST_P(PooledConvTest, Forward) {
  for (int i = 0; i < 40; ++i) {
    const Window window{between(1, 35), axis(coin() ? 5 : between(1, 4)),
                        axis(coin() ? 5 : between(1, 6)), between(1, 6)};
    const ConvProblem problem{{window, between(1, 19)},
                              ConvPass::kForward,
                              coin(),
                              coin() ? Activation::kRelu : Activation::kNone};
    const auto method = i % 4 == 0 ? pooled_convolution(problem) : pooled_across_images(problem);
    ASSERT_NE(method, nullptr) << describe(window);
    check_forward(problem, *method);
  }
  const ConvProblem wide{same_padding(3, 9, 3, 20, 21), ConvPass::kForward, true,
                         Activation::kRelu};
  check_forward(wide, *pooled_convolution(wide));
}

TEST_P(PooledConvTest, ChoosesAsThePoolingsGradientDoes) {
  for (int i = 0; i < 20; ++i) {
    // With one weight of 1, the convolution changes nothing.
    const int64_t side = between(2, 11), filters = i % 2 == 0 ? 1 : between(2, 20);
    const ConvShape shape = same_padding(between(1, 18), side, 1, 1, filters);
    const Window pooling = pooling_of(shape);
    std::vector<float> values(input_pixels(pooling) * filters);
    constexpr std::array kValues = {-kInf, -1.0F, 0.0F, 0.0F, 1.0F, 1.0F, kInf, kNan};
    for (float& value : values) value = kValues[between(0, 7)];
    const size_t size = pooled_size(shape);
    const Array images(values), gradient(random_floats(size)), pooled(size), expected(size);
    const Array spread(values.size()), expected_spread(values.size());
    const ImageSizes sizes{pooling.batch, side, side, filters};
    std::vector<int32_t> choices(size), across(size);
    pool_and_choose(sizes, images, pooled, choices.data());
    spread_by_choices(sizes, gradient, choices.data(), spread);
    max_pool(pooling, images, expected);
    max_pool_grad(pooling, images, gradient, expected_spread);
    EXPECT_TRUE(same_bits(pooled.values(), expected.values()));
    EXPECT_EQ(spread.values(), expected_spread.values());
    if (filters > 1) continue;
    EXPECT_TRUE(same_bits(run_method(*pooled_across_images({shape}), ConvPass::kForward,
                                     {values, {1}}, size, across.data()),
                          expected.values()));
    EXPECT_EQ(across, choices);
  }
}

TEST_P(PooledConvTest, Gradients) {
  for (int i = 0; i < 40; ++i) {
    const int64_t stride = between(0, 3) == 0 ? between(2, 3) : 1;
    const ConvShape shape{
        {between(1, 9), axis(between(3, 7), stride), axis(between(3, 6), stride), between(2, 10)},
        between(1, 20)};
    SCOPED_TRACE(testing::Message() << describe(shape.window) << ", " << shape.filters);
    Arrays full = random_arrays(shape, false), pooled = full;
    pooled.output_grad = random_floats(pooled_size(shape));
    std::vector<int32_t> choices(pooled_size(shape));
    std::ranges::fill(full.output_grad, 0.0F);
    for (size_t at = 0; at < choices.size(); ++at) {
      choices[at] = static_cast<int32_t>(between(0, 3));
      if (coin()) pooled.output_grad[at] = 0;
      full.output_grad[place_of(shape, at, choices[at])] = pooled.output_grad[at];
    }
    const Expected all = reference(shape, full, Activation::kNone);
    for (const ConvPass pass : {ConvPass::kBackwardInput, ConvPass::kBackwardFilter}) {
      const auto method = pooled_gradient({shape, pass});
      ASSERT_NE(method, nullptr);
      const auto result = run_method(*method, pass, pooled, all.of(pass).size(), choices.data());
      EXPECT_TRUE(matches(result.data(), all.of(pass))) << static_cast<int>(pass);
    }
  }
}

TEST_P(PooledConvTest, GradientsAreDenseIfAValueIsNotFinite) {
  const ConvShape shape = same_padding(2, 8, 5, 3, 7);
  std::vector<int32_t> choices(pooled_size(shape));
  for (const bool spoils_gradient : {false, true}) {
    Arrays full = random_arrays(shape, false);
    std::ranges::fill(full.output_grad, 0.0F);
    if (spoils_gradient) full.output_grad[0] = kInf;
    if (!spoils_gradient) full.input.back() = full.filter.back() = kInf;
    Arrays pooled = full;
    pooled.output_grad.resize(choices.size());
    const Results dense = Passes(shape, false, Activation::kNone).run(full, 0);
    for (const size_t pass : {1, 2}) {
      const auto result = run_method(*pooled_gradient({shape, kPasses[pass]}), kPasses[pass],
                                     pooled, dense[pass].size(), choices.data());
      EXPECT_TRUE(same_bits(result, dense[pass]));
      EXPECT_FALSE(std::ranges::all_of(result, [](float x) { return std::isfinite(x); }));
    }
  }
}

}  // namespace
}  // namespace hansa::kernels
