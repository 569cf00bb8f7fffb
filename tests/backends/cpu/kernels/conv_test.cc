#include "hansa/backends/cpu/kernels/conv.h"

#include <omp.h>
#include <algorithm>
#include <cmath>
#include <optional>
#include <thread>

#include "hansa/base/threads.h"
#include "tests/backends/cpu/kernels/conv_support.h"

namespace hansa::kernels {
namespace {

TEST_P(ConvTest, FewChannels) {
  for (int i = 0; i < 60; ++i) {
    check({{between(1, 3), random_axis(3), random_axis(3), between(1, 7)}, between(1, 20)});
  }
}

TEST_P(ConvTest, ManyChannels) {
  for (int i = 0; i < 50; ++i) {
    const int64_t dilation = between(1, 2);
    check({{between(1, 2), random_axis(dilation), random_axis(dilation), between(8, 36)},
           between(1, 36)});
  }
}

TEST_P(ConvTest, ManyImages) {
  for (int i = 0; i < 40; ++i) {
    check({{between(4, 14), random_axis(2), random_axis(2), between(1, 6)}, between(1, 20)});
  }
}

TEST_P(ConvTest, ManyImagesAndChannels) {
  for (int i = 0; i < 20; ++i) {
    Window window{between(4, 7), random_axis(2), random_axis(1), between(32, 40)};
    window.height.stride = window.width.stride = 1;
    check({window, between(1, 9)});
  }
}

TEST_P(ConvTest, LargerImages) {
  for (int i = 0; i < 20; ++i) {
    Window window{between(1, 2), random_axis(2), random_axis(2), between(8, 14)};
    for (WindowAxis* axis : {&window.height, &window.width}) {
      axis->input += 5 * axis->stride;
      axis->output += 5;
    }
    check({window, between(1, 12)});
  }
}

TEST_P(ConvTest, CommonLayers) {
  check(same_padding(4, 4, 3, 32, 64));
  check(same_padding(2, 19, 5, 1, 32));
  check(same_padding(2, 13, 3, 3, 16));
  check(same_padding(2, 7, 5, 16, 32));
  check(same_padding(1, 5, 1, 32, 16));
}

TEST_P(ConvTest, LinesOfFewFilters) {
  const auto axis = [&](int64_t size) {
    const int64_t input = between(1, 23), pad = between(0, size - 1);
    const int64_t output = std::max<int64_t>(pad + input + between(-1, size - 1) - size + 1, 8);
    return WindowAxis{.input = input, .output = output, .size = size, .pad_before = pad};
  };
  for (int i = 0; i < 40; ++i) {
    const ConvShape shape{{between(1, 3), axis(coin() ? 3 : 5), axis(between(1, 6)), between(1, 3)},
                          between(1, 12)};
    ASSERT_NE(conv_by_lines({shape}), nullptr) << describe(shape.window);
    check(shape);
  }
}

TEST_P(ConvTest, LinesKeepAnInputThatIsNotFiniteToItsWindows) {
  const ConvShape shape = same_padding(2, 9, 3, 2, 5);
  Arrays given = random_arrays(shape, true);
  // The last pixel of the first line, which lies beside the padding.
  given.input[8 * 2 + 1] = kNan;
  const auto output = Passes(shape, true, Activation::kRelu).run(given, 0)[0];
  for (size_t i = 0; i < output.size(); ++i)
    ASSERT_EQ(std::isnan(output[i]), i / 5 / 9 < 2 && i / 5 % 9 > 6) << i;
}

TEST_P(ConvTest, BandsOfFewChannels) {
  const auto axis = [&](int64_t size) {
    const int64_t input = between(8, 21), pad = between(0, size / 2);
    const int64_t output = pad + input + between(0, (size - 1) / 2) - size + 1;
    return WindowAxis{.input = input, .output = output, .size = size, .pad_before = pad};
  };
  for (int i = 0; i < 30; ++i) {
    ConvShape shape{{between(1, 4), axis(5), axis(between(4, 5)), between(3, 10)}, between(6, 35)};
    check(shape);
    // Only a height without padding goes by bands.
    WindowAxis& height = shape.window.height;
    height = {.input = height.input, .output = height.input - 4, .size = 5};
    ASSERT_NE(conv_by_bands({shape}), nullptr) << describe(shape.window);
    check(shape);
  }
}

TEST_P(ConvTest, BandsKeepAnInputThatIsNotFiniteNearItsWindows) {
  ConvShape shape = same_padding(2, 13, 5, 6, 7);
  shape.window.height = {.input = 13, .output = 9, .size = 5};
  Arrays given = random_arrays(shape, true);
  given.input[0] = kNan;
  const auto output = Passes(shape, true, Activation::kRelu).run(given, 0)[0];
  for (size_t i = 0; i < output.size(); ++i) {
    const size_t y = i / 7 / 13, x = i / 7 % 13;
    if (y > 0 && y < 4 && x < 3) continue;
    ASSERT_EQ(std::isnan(output[i]), y == 0 && x < 3) << i;
  }
}

// Stands for the dense method, and notes whether it was needed.
struct Fallback final : ConvMethod {
  explicit Fallback(bool& flag) : has_run(flag) {}

  size_t scratch_bytes() const override { return 0; }
  void run(const ConvArgs&, std::byte*) const override { has_run = true; }

  bool& has_run;
};

// Null if the sparse method left the work to the dense one.
std::optional<std::vector<float>> sparse_gradient(const ConvProblem& problem, const Arrays& given,
                                                  double most_nonzero) {
  bool fell_back = false;
  const auto method = skipping_zeros(problem, most_nonzero, std::make_unique<Fallback>(fell_back));
  const bool of_filter = problem.pass == ConvPass::kBackwardFilter;
  const Array other(of_filter ? given.input : given.filter), output_grad(given.output_grad);
  const Array result(of_filter ? given.filter.size() : given.input.size());
  const Array scratch = Array::scratch(method->scratch_bytes());
  method->run({other, output_grad, nullptr, result},
              reinterpret_cast<std::byte*>(static_cast<float*>(scratch)));
  return fell_back ? std::nullopt : std::optional(result.values());
}

TEST_P(ConvTest, SkippingZeros) {
  const auto axis = [&] {
    const int64_t size = between(1, 6), stride = between(0, 2) == 0 ? between(2, 3) : 1;
    const int64_t input = between(size, 15), pad = between(0, size - 1);
    return WindowAxis{
        input, (pad + input + between(0, size - 1) - size) / stride + 1, size, stride, 1, pad};
  };
  for (int i = 0; i < 50; ++i) {
    const ConvShape shape{{between(1, 3), axis(), axis(), between(1, 10)}, between(1, 20)};
    SCOPED_TRACE(testing::Message() << describe(shape.window) << ", " << shape.filters);
    Arrays given = random_arrays(shape, false);
    thin_out(given.output_grad);
    const Expected expected = reference(shape, given, Activation::kNone);
    EXPECT_TRUE(matches(sparse_gradient({shape, ConvPass::kBackwardInput}, given, 1).value().data(),
                        expected.input_grad));
    EXPECT_TRUE(
        matches(sparse_gradient({shape, ConvPass::kBackwardFilter}, given, 1).value().data(),
                expected.filter_grad));
  }
  check(same_padding(17, 13, 5, 1, 6), true);
  check(same_padding(5, 11, 5, 6, 16), true);
}

TEST_P(ConvTest, ZerosAreSkippedOnlyIfTheyAreManyAndAllIsFinite) {
  const ConvShape shape = same_padding(3, 9, 5, 3, 7);
  for (const ConvPass pass : {ConvPass::kBackwardInput, ConvPass::kBackwardFilter}) {
    Arrays given = random_arrays(shape, false);
    EXPECT_FALSE(sparse_gradient({shape, pass}, given, 0.25));
    thin_out(given.output_grad);
    EXPECT_TRUE(sparse_gradient({shape, pass}, given, 0.25));
    for (const float bad : {kNan, kInf}) {
      Arrays spoiled = given;
      spoiled.output_grad.back() = bad;
      EXPECT_FALSE(sparse_gradient({shape, pass}, spoiled, 0.25));
      spoiled = given;
      std::ranges::fill(spoiled.output_grad, 0.0f);
      spoiled.input.back() = spoiled.filter.back() = bad;
      EXPECT_FALSE(sparse_gradient({shape, pass}, spoiled, 0.25));
      const Results results = Passes(shape, false, Activation::kNone).run(spoiled, 0);
      EXPECT_TRUE(std::isnan(results[pass == ConvPass::kBackwardInput ? 1 : 2].back()));
    }
  }
}

TEST_P(ConvTest, WinogradsMethod) {
  for (int i = 0; i < 6; ++i) {
    const int64_t size = i % 2 == 0 ? 3 : 5;
    ConvShape shape = same_padding(between(4, 5), 11 + i, size, between(28, 35), between(28, 35));
    if (i >= 4) shape.window.width = {.input = 20, .output = 21 - size, .size = size};
    ASSERT_TRUE(winograd_pays({shape})) << describe(shape.window);
    check(shape);
  }
}

TEST_P(ConvTest, WinogradsMethodBesideWidePadding) {
  for (int i = 0; i < 6; ++i) {
    const int64_t size = i % 2 == 0 ? 3 : 5;
    ConvShape shape = same_padding(between(2, 3), 18 + i, size, between(40, 48), between(40, 48));
    for (WindowAxis* axis : {&shape.window.height, &shape.window.width}) {
      // Without padding, it is the input's gradient whose padding is wide.
      axis->pad_before = i < 2 ? 0 : between(0, size - 1);
      const int64_t pad_after = i < 2 ? 0 : between(0, size - 1);
      axis->output = axis->pad_before + axis->input + pad_after - size + 1;
    }
    for (const ConvPass pass : {ConvPass::kForward, ConvPass::kBackwardInput}) {
      ASSERT_TRUE(winograd_pays({shape, pass})) << describe(shape.window);
      ASSERT_NE(conv_by_winograd({shape, pass}), nullptr) << describe(shape.window);
    }
    check(shape);
  }
}

TEST_P(ConvTest, IdleThreadsChangeNoBit) {
  for (const ConvShape& shape : {same_padding(9, 14, 5, 20, 70), same_padding(10, 28, 5, 1, 32),
                                 same_padding(21, 27, 5, 1, 6), same_padding(23, 10, 5, 6, 16)}) {
    const Arrays given = random_arrays(shape, true);
    const Passes passes(shape, true, Activation::kRelu);
    const Results alone = passes.run(given, 0);
    ThreadPool(3).run(1, [&] { EXPECT_TRUE(passes.run(given, 0) == alone); });
  }
}

TEST_P(ConvTest, StridedPointwiseWindows) {
  const WindowAxis height{.input = 8, .output = 4, .stride = 2};
  const WindowAxis width{.input = 9, .output = 3, .stride = 3};
  for (const int64_t channels : {2, 13, 16}) check({{10, height, width, channels}, 4});
}

TEST_P(ConvTest, EmptySizes) {
  check(same_padding(0, 4, 3, 16, 16));
  check(same_padding(2, 0, 3, 16, 16));
  check(same_padding(2, 4, 0, 16, 16));
  check(same_padding(2, 4, 3, 0, 16));
  check(same_padding(2, 4, 3, 16, 0));
  const WindowAxis only_padding{.input = 0, .output = 2, .pad_before = 1};
  check({{2, only_padding, only_padding, 16}, 16});
}

TEST_P(ConvTest, NanSurvivesRelu) {
  for (const int64_t batch : {1, 5}) {
    const ConvShape shape = same_padding(batch, 6, 3, 16, 16);
    Arrays given = random_arrays(shape, true);
    given.input[0] = kNan;
    const auto output = Passes(shape, true, Activation::kRelu).run(given, 0)[0];
    for (size_t i = 0; i < output.size(); ++i) {
      ASSERT_EQ(std::isnan(output[i]), i / 16 / 6 < 2 && i / 16 % 6 < 2) << i;
    }
  }
}

TEST_P(ConvTest, ThreadsShareOneAndKeepTheirOpenMpSetting) {
  const ConvShape shape = same_padding(3, 5, 3, 16, 32);
  const Arrays given = random_arrays(shape, true);
  const Passes passes(shape, true, Activation::kRelu);
  const Results expected = passes.run(given, 0);
  std::vector<std::jthread> threads;
  for (int setting = 1; setting <= 4; ++setting) {
    threads.emplace_back([&, setting] {
      omp_set_num_threads(setting);
      EXPECT_TRUE(Passes(shape, true, Activation::kRelu).run(given, 0) == expected);
      for (int i = 0; i < 5; ++i) EXPECT_TRUE(passes.run(given, 0) == expected);
      EXPECT_EQ(omp_get_max_threads(), setting);
    });
  }
}

}  // namespace
}  // namespace hansa::kernels
