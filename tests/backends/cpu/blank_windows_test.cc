// A window of zeros gives exactly zero, whatever the method, or a ReLU would pass a gradient there.
#include "hansa/autodiff/gradients.h"
#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"
#include "tests/support/graphs.h"

namespace hansa::test {
namespace {

TEST(BlankWindows, GiveAZeroBiasNoGradient) {
  Random random(1);
  for (const auto& [channels, side] : {std::pair{6, 5}, {32, 5}, {32, 3}}) {
    Tensor images = random_tensor(random, {16, 14, 14, channels});
    // Only the fifth line of each image has ink.
    for (size_t at = 0; at < images.size(); ++at) {
      if (at / channels / 14 % 14 != 4) images.mutable_data<float>()[at] = 0;
    }
    const std::vector<Tensor> inputs = {images, random_tensor(random, {side, side, channels, 32}),
                                        Tensor::zeros(DType::kFloat32, {32})};
    for (const bool pools : {false, true}) {
      const auto in = [&](DType dtype) {
        return run(
            [&](Inputs given) {
              const Symbol sums =
                  convolve(cast(given[0], dtype), cast(given[1], dtype), {1, 1}, Padding::kSame);
              const Symbol out = relu(bias_add(sums, cast(given[2], dtype)));
              return gradients(pools ? max_pool(out, {2, 2}, {2, 2}, Padding::kValid) : out,
                               {&given[2], 1})[0];
            },
            inputs);
      };
      EXPECT_TRUE(close(in(DType::kFloat32), in(DType::kFloat64), 2e-3))
          << channels << " " << side << " " << pools;
    }
  }
}

}  // namespace
}  // namespace hansa::test
