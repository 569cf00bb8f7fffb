#include "hansa/autodiff/gradients.h"

#include <numeric>

#include "hansa/ops/builtin.h"
#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using ::testing::HasSubstr;

class Gradients : public ::testing::Test {
 protected:
  Tensor any(const Shape& shape) { return random_tensor(random_, shape, -1, 1, DType::kFloat64); }
  Tensor positive(const Shape& shape) {
    return random_tensor(random_, shape, 0.5, 2, DType::kFloat64);
  }
  Tensor single(const Shape& shape) { return random_tensor(random_, shape); }

  /// Values far enough apart that a small step changes no maximum.
  Tensor distinct(const Shape& shape) {
    std::vector<float> values(shape.elements());
    std::iota(values.begin(), values.end(), 0.0F);
    random_.shuffle(std::span(values));
    for (float& value : values) value = value * 0.05F - 1.025F;
    return floats(shape, values);
  }

  Random random_{7};
};

BuildOne op(const char* name) {
  return [name](Inputs in) { return in[0].graph().apply(name, in); };
}

TEST_F(Gradients, OfUnaryOps) {
  for (const char* name : {"Neg", "Abs", "Square", "Exp", "Tanh", "Sigmoid", "Relu", "Identity",
                           "Softmax", "LogSoftmax", "ZerosLike", "Sign"}) {
    SCOPED_TRACE(name);
    expect_gradients(op(name), {any({3, 4})});
  }
  for (const char* name : {"Sqrt", "Rsqrt", "Log", "Reciprocal"}) {
    SCOPED_TRACE(name);
    expect_gradients(op(name), {positive({5})});
  }
}

TEST_F(Gradients, OfBinaryOpsUnderEveryKindOfBroadcast) {
  const std::vector<std::pair<Shape, Shape>> pairs = {
      {{2, 3}, {2, 3}}, {{2, 3}, {}}, {{}, {3}}, {{2, 1, 3}, {4, 1}}, {{1}, {2, 2}}, {{0, 3}, {3}}};
  for (const char* name : {"AddV2", "Sub", "Mul", "RealDiv", "DivNoNan", "Maximum", "Minimum",
                           "Pow", "SquaredDifference"}) {
    for (const auto& [a, b] : pairs) {
      SCOPED_TRACE(fmt::format("{} of {} and {}", name, a, b));
      expect_gradients(op(name), {positive(a), positive(b)});
    }
  }
}

TEST_F(Gradients, OfReductions) {
  for (const auto reduce : {reduce_sum, reduce_mean, reduce_max, reduce_min}) {
    for (const Axes& axes : {Axes(), Axes{0}, Axes{-1}, Axes{2, 0}, Axes(std::vector<int32_t>())}) {
      for (const bool keep_dims : {false, true}) {
        expect_gradients([&](Inputs in) { return reduce(in[0], axes, keep_dims); },
                         {any({2, 3, 4})});
      }
    }
  }
}

TEST_F(Gradients, OfMatMulWithEveryTranspose) {
  for (const bool flip_a : {false, true}) {
    for (const bool flip_b : {false, true}) {
      const BuildOne product = [&](Inputs in) { return matmul(in[0], in[1], flip_a, flip_b); };
      const Shape a = flip_a ? Shape{3, 2} : Shape{2, 3};
      const Shape b = flip_b ? Shape{4, 3} : Shape{3, 4};
      expect_gradients(product, {any(a), any(b)});
      expect_gradients(product, {single(a), single(b)});
    }
  }
}

TEST_F(Gradients, OfShapeAndLayoutOps) {
  expect_gradients([](Inputs in) { return reshape(in[0], {3, -1}); }, {any({2, 3})});
  expect_gradients([](Inputs in) { return expand_dims(in[0], 1); }, {any({2, 3})});
  expect_gradients([](Inputs in) { return transpose(in[0], {2, 0, 1}); }, {any({2, 3, 4})});
  expect_gradients(
      [](Inputs in) {
        return stack({in[0], in[1], in[0]}, 1);
      },
      {any({2, 3}), any({2, 3})});
  expect_gradients(
      [](Inputs in) {
        return in[0].graph().apply("Unpack", in, {{"num", 3}, {"axis", 1}});
      },
      {any({2, 3})});
  expect_gradients(op("BroadcastTo"), {any({3, 1}), ints({3}, {2, 3, 4})});
  expect_gradients(op("Fill"), {ints({2}, {2, 3}), any({})});
  expect_gradients(op("AddN"), {any({3}), any({3}), any({3})});
  expect_gradients([](Inputs in) { return where(in[0] > 0, in[0], in[1]); },
                   {any({4, 3}), any({3})});
}

TEST_F(Gradients, OfBiasAndCrossEntropy) {
  expect_gradients(op("BiasAdd"), {any({2, 2, 3}), any({3})});
  expect_gradients(op("SparseSoftmaxCrossEntropyWithLogits"), {any({3, 4}), ints({3}, {0, 3, 1})});
  expect_gradients(op("SparseSoftmaxCrossEntropyWithLogits"),
                   {single({3, 4}), ints({3}, {0, 3, 1})});
}

TEST_F(Gradients, OfConvolutionAndPooling) {
  for (const Padding padding : {Padding::kValid, Padding::kSame}) {
    for (const Extent strides : {Extent{1, 1}, Extent{2, 1}, Extent{2, 3}}) {
      expect_gradients([&](Inputs in) { return convolve(in[0], in[1], strides, padding); },
                       {single({2, 5, 6, 2}), single({2, 3, 2, 3})});
      expect_gradients(
          [&](Inputs in) {
            return max_pool(in[0], {2, 3}, strides, padding);
          },
          {distinct({1, 5, 6, 2})});
    }
  }
}

TEST_F(Gradients, OfANetworkThatUsesATensorSeveralTimes) {
  expect_gradients(
      [](Inputs in) {
        const Symbol hidden = tanh(bias_add(matmul(in[0], in[1]), in[2]));
        return reduce_mean(
                   softmax_cross_entropy(matmul(hidden, in[1], false, true) + in[0], in[3])) +
               reduce_sum(square(in[1]));
      },
      {any({4, 3}), any({3, 5}), any({5}), ints({4}, {0, 2, 1, 2})});
}

TEST_F(Gradients, AreZeroWhereNothingFlows) {
  const std::vector<Tensor> grads = run_all(
      [](Inputs in) {
        return gradients(in[0] * stop_gradient(in[1]) + cast(in[1] > 0, DType::kFloat32), in);
      },
      {floats({2}, {1, 2}), floats({2}, {3, 4}), floats({1}, {5})});
  EXPECT_TRUE(close(grads[0], floats({2}, {3, 4})));
  EXPECT_TRUE(close(grads[1], floats({2}, {0, 0})));
  EXPECT_TRUE(close(grads[2], floats({1}, {0})));
}

TEST_F(Gradients, FlowThroughAVeryLongChain) {
  const BuildMany chain = [](Inputs in) {
    Symbol y = in[0];
    for (int link = 0; link < 20'001; ++link) y = -y;
    return gradients(y, in);
  };
  const std::vector<Tensor> inputs = {floats({}, {3})};
  EXPECT_EQ(run_subgraph(build_subgraph(chain, inputs), inputs)[0].item<float>(), -1);
}

TEST_F(Gradients, NameAnOpThatHasNone) {
  const GraphBuilder graph(builtin_ops());
  const std::vector<Symbol> x = {graph.placeholder({DType::kFloat32, {2}})};
  EXPECT_THAT(message_of([&] { gradients(graph.apply("Lgamma", x), x); }),
              HasSubstr("(Lgamma): this op has no gradient"));
  EXPECT_THAT(message_of<TypeError>([&] { gradients(size_of(x[0]), x); }), HasSubstr("is int32"));
}

}  // namespace
}  // namespace hansa::test
