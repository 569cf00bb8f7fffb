// The pass that joins a pooling to its convolution, and convolutions in bfloat16.
#include "hansa/autodiff/gradients.h"
#include "hansa/backends/cpu/fusions.h"
#include "hansa/graph/precision.h"
#include "hansa/ops/builtin.h"
#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"
#include "tests/support/graphs.h"
#include "tests/support/lowered.h"

namespace hansa::test {
namespace {

/// The optimised program's ops on windows, after checking that it agrees with the plain one.
std::string window_ops(const BuildMany& build, const std::vector<Shape>& shapes) {
  Random random(3);
  std::vector<Tensor> inputs;
  for (const Shape& shape : shapes) inputs.push_back(random_tensor(random, shape, -0.3, 0.3));
  run_all(build, inputs);
  engine::Program program = lowered(build_subgraph(build, inputs), builtin_ops());
  engine::optimize(program);
  std::vector<std::string> names;
  for (const engine::Instruction& instruction : program.code) {
    const std::string& name = instruction.op->name();
    for (const char* part : {"Conv2D", "MaxPool", "Choices"}) {
      if (name.find(part) != name.npos) names.push_back(name);
    }
  }
  return join(names, " ");
}

Symbol layer(Inputs in) {
  return relu(bias_add(convolve(in[0], in[1], {1, 1}, Padding::kValid), in[2]));
}

Symbol halved(const Symbol& images, Padding padding = Padding::kValid) {
  return max_pool(images, {2, 2}, {2, 2}, padding);
}

TEST(FusePooling, LeavesNoResultAtTheFullSize) {
  const auto test = [](Inputs in) { return std::vector{halved(layer(in))}; };
  const auto train = [](Inputs in) { return gradients(reduce_sum(square(halved(layer(in)))), in); };
  for (const int64_t batch : {3, 16}) {
    const std::vector<Shape> shapes = {{batch, 11, 12, 3}, {5, 5, 3, 6}, {6}};
    EXPECT_EQ(window_ops(test, shapes), "_PooledConv2D");
    EXPECT_EQ(window_ops(train, shapes),
              "_PooledConv2D _PooledConv2DBackpropInput _PooledConv2DBackpropFilter");
  }
  EXPECT_EQ(window_ops(train, {{2, 8, 8, 16}, {3, 3, 16, 5}, {5}}),
            "_PooledConv2D _SpreadByChoices Conv2DBackpropInput Conv2DBackpropFilter");
}

TEST(FusePooling, TakesAReluAfterThePooling) {
  const auto train = [](Inputs in) {
    const Symbol pooled = halved(convolve(in[0], in[1], {1, 1}, Padding::kSame));
    return gradients(reduce_sum(square(relu(pooled))), {&in[1], 1});
  };
  EXPECT_EQ(window_ops(train, {{8, 6, 6, 1}, {5, 5, 1, 4}}),
            "_PooledConv2D _PooledConv2DBackpropFilter");
}

TEST(FusePooling, LeavesOtherWindowsAndSharedResults) {
  const std::vector<Shape> shapes = {{2, 9, 9, 2}, {3, 3, 2, 4}, {4}};
  const auto shared = [](Inputs in) { return std::vector{halved(layer(in)), layer(in)}; };
  const auto padded = [](Inputs in) { return std::vector{halved(layer(in), Padding::kSame)}; };
  EXPECT_EQ(window_ops(shared, shapes), "_FusedConv2D MaxPool");
  EXPECT_EQ(window_ops(padded, shapes), "_FusedConv2D MaxPool");
  const auto grouped = [](Inputs in) { return std::vector{halved(layer(in))}; };
  EXPECT_EQ(window_ops(grouped, {{2, 9, 9, 4}, {3, 3, 2, 4}, {4}}), "Conv2D MaxPool");
}

TEST(Bfloat16, RoundsTheOperandsOfAConvolutionAndOfItsGradients) {
  const auto build = [](Inputs in) {
    const size_t first = in[0].graph().size();
    const Symbol full = convolve(in[0], in[1], {1, 1}, Padding::kValid);
    internal::put_in_bfloat16(in[0].graph(), first);
    const Symbol y = halved(full);
    const std::vector<Symbol> slopes = gradients(y * 2.007, in);
    return std::vector{reduce_max(y), reduce_max(slopes[0]), reduce_max(slopes[1])};
  };
  for (const int64_t groups : {1, 2}) {
    // These round to 1 and 256, and the result's gradient to 2.
    const std::vector<Tensor> results =
        run_all(build, {Tensor::full(DType::kFloat32, {8, 6, 6, groups}, 1.003),
                        Tensor::full(DType::kFloat32, {5, 5, 1, groups}, 257)});
    EXPECT_EQ(results[0].item<float>(), 25 * 256);
    EXPECT_EQ(results[1].item<float>(), 2 * 256);
    EXPECT_EQ(results[2].item<float>(), 8 * 2);
  }
}

}  // namespace
}  // namespace hansa::test
