#include "hansa/base/threads.h"
#include "tests/backends/cpu/kernels/conv_support.h"
#include "tests/backends/cpu/kernels/tile_models.h"

namespace hansa::kernels {
namespace {

ConvShape narrow(ConvShape shape) {
  shape.in_bfloat16 = true;
  return shape;
}

TEST_P(ConvTest, EveryMethodRoundsToBfloat16) {
  for (int i = 0; i < 30; ++i) {
    check(
        narrow({{between(1, 5), random_axis(2), random_axis(2), between(1, 40)}, between(1, 36)}));
  }
  check(narrow(same_padding(4, 12, 3, 33, 30)));
  check(narrow(same_padding(5, 11, 5, 6, 16)), true);
  // Winograd's method leaves a rim to another.
  ConvShape wide = same_padding(2, 18, 3, 40, 40);
  wide.window.height = {.input = 18, .output = 20, .size = 3, .pad_before = 2};
  wide.window.width = {.input = 18, .output = 16, .size = 3};
  check(narrow(wide));
}

TEST_P(ConvTest, WindowsAreGatheredForEachKindOfTile) {
  std::vector<ConvShape> shapes;
  while (shapes.size() < 6) {
    const Window window{between(1, 2), random_axis(2), random_axis(2), between(1, 21)};
    if (std::min(input_pixels(window), output_pixels(window)) > 0)
      shapes.push_back({window, between(1, 9)});
  }
  // Their sums have several parts, along a window and along the pixels.
  shapes.push_back(same_padding(1, 2, 3, 181, 3));
  shapes.push_back(same_padding(4, 21, 1, 3, 2));
  ThreadPool pool(3);
  for (const TileKernel& tile :
       {float_tile(), vector_kernel<PairModel>(2), matrix_kernel<MatrixModel>()}) {
    for (const ConvShape& shape : shapes) {
      SCOPED_TRACE(testing::Message() << describe(shape.window) << ", " << shape.filters);
      const Arrays given = random_arrays(shape, true);
      const Expected all = reference(narrow(shape), given, Activation::kRelu);
      for (const ConvPass pass : kPasses) {
        const bool is_forward = pass == ConvPass::kForward;
        const auto method = conv_by_packing(
            {narrow(shape), pass, is_forward, is_forward ? Activation::kRelu : Activation::kNone},
            &tile);
        ASSERT_NE(method, nullptr);
        pool.run(1, [&] {
          EXPECT_TRUE(
              matches(run_method(*method, pass, given, all.of(pass).size()).data(), all.of(pass)));
        });
      }
    }
  }
}

}  // namespace
}  // namespace hansa::kernels
