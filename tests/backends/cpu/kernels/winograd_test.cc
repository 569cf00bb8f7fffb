#include "hansa/base/threads.h"
#include "tests/backends/cpu/kernels/conv_support.h"

namespace hansa::kernels {
namespace {

class WinogradTest : public ConvTest {
 protected:
  /// Whether or not the method pays for the shape. Idle threads must change no bit.
  void check_passes(const ConvShape& shape) {
    SCOPED_TRACE(testing::Message() << describe(shape.window) << ", " << shape.filters);
    const Arrays given = random_arrays(shape, true);
    const Expected all = reference(shape, given, Activation::kRelu);
    for (const ConvPass pass : kPasses) {
      const bool is_forward = pass == ConvPass::kForward;
      const auto method = conv_by_winograd(
          {shape, pass, is_forward, is_forward ? Activation::kRelu : Activation::kNone});
      ASSERT_NE(method, nullptr);
      const auto run = [&] { return run_method(*method, pass, given, all.of(pass).size()); };
      const std::vector<float> alone = run();
      EXPECT_TRUE(matches(alone.data(), all.of(pass))) << static_cast<int>(pass);
      pool_.run(1, [&] { EXPECT_TRUE(same_bits(run(), alone)); });
    }
  }

  WindowAxis strided_axis(int64_t input) {
    const int64_t pad = between(0, 1);
    return {input, (pad + input + between(0, 1) - 3) / 2 + 1, 3, 2, 1, pad};
  }

 private:
  ThreadPool pool_{3};
};

INSTANTIATE_TEST_SUITE_P(, WinogradTest, testing::ValuesIn(KernelTest::targets()),
                         KernelTest::target_name);

TEST_P(WinogradTest, AStrideOfTwo) {
  for (int i = 0; i < 6; ++i) {
    check_passes({{between(3, 4), strided_axis(between(12, 26)), strided_axis(between(12, 26)),
                   between(30, 70)},
                  between(30, 40)});
  }
}

TEST_P(WinogradTest, SeveralBlocksOfChannels) {
  check_passes(same_padding(3, 10, 3, 131, 35));
  check_passes(same_padding(2, 14, 5, 70, 33));
}

TEST_P(WinogradTest, EightPointsAlongTheHeight) { check_passes(same_padding(8, 14, 5, 24, 25)); }

TEST_P(WinogradTest, FiltersTooLargeToKeep) {
  check_passes(same_padding(10, 4, 3, 150, 201));
  // With two chunks of tiles.
  check_passes(same_padding(17, 5, 3, 201, 150));
  check_passes({{18, strided_axis(11), strided_axis(11), 170}, 177});
}

TEST_P(WinogradTest, RoundsItsOperands) {
  ConvShape strided{{4, strided_axis(20), strided_axis(17), 35}, 37};
  for (ConvShape shape : {same_padding(4, 11, 3, 35, 37), strided}) {
    shape.in_bfloat16 = true;
    check_passes(shape);
  }
}

TEST_P(WinogradTest, IgnoresPixelsThatNoWindowReaches) {
  const WindowAxis axis{.input = 6, .output = 2, .size = 3, .stride = 2};
  const ConvShape shape{{1, axis, axis, 32}, 32};
  Arrays given = random_arrays(shape, false);
  given.input.back() = kNan;
  const std::vector<Sum> expected = reference(shape, given, Activation::kNone).output;
  const auto output =
      run_method(*conv_by_winograd({shape}), ConvPass::kForward, given, expected.size());
  EXPECT_TRUE(matches(output.data(), expected));
}

}  // namespace
}  // namespace hansa::kernels
