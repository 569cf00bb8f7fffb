// What the optimiser leaves of a graph.
#include "hansa/backends/cpu/fusions.h"
#include "tests/support/lowered.h"

#include <limits>

#include "hansa/autodiff/gradients.h"
#include "hansa/ops/builtin.h"
#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

/// The ops of the optimised program, after checking that it agrees with the plain one.
std::string optimized_ops(const BuildMany& build, const std::vector<Shape>& shapes) {
  Random random(3);
  std::vector<Tensor> inputs;
  for (const Shape& shape : shapes) inputs.push_back(random_tensor(random, shape));
  run_all(build, inputs);
  engine::Program program = test::lowered(build_subgraph(build, inputs), builtin_ops());
  engine::optimize(program);
  std::vector<std::string> names;
  for (const engine::Instruction& instruction : program.code)
    names.push_back(instruction.op->name());
  return join(names, " ");
}

TEST(Passes, FoldShapeArithmeticAndIdentities) {
  const auto build = [](Inputs in) {
    const Symbol same = reshape(stop_gradient(in[0]) * 1, shape_of(in[0]));
    return std::vector{same / cast(size_of(same), DType::kFloat32)};
  };
  EXPECT_EQ(optimized_ops(build, {{2, 3}}), "RealDiv");
}

TEST(Passes, CollapseTransposesAndViews) {
  const auto through = [](const std::vector<int32_t>& second, const std::vector<int64_t>& shape) {
    return [=](Inputs in) {
      const Symbol flat = reshape(transpose(reshape(in[0], {2, 3, 4}), {1, 2, 0}), {12, 2});
      const Symbol back = transpose(reshape(stop_gradient(flat), {3, 4, 2}), second);
      return std::vector{exp(reshape(back, shape))};
    };
  };
  EXPECT_EQ(optimized_ops(through({2, 0, 1}, {6, 4}), {{6, 4}}), "Exp");
  EXPECT_EQ(optimized_ops(through({2, 0, 1}, {4, 6}), {{6, 4}}), "_View Exp");
  EXPECT_EQ(optimized_ops(through({0, 2, 1}, {3, 2, 4}), {{6, 4}}), "_View Transpose Exp");
  // A view that regroups the axes keeps two transposes apart.
  EXPECT_EQ(optimized_ops(
                [](Inputs in) {
                  return std::vector{transpose(reshape(transpose(in[0], {1, 0}), {2, 3}), {1, 0})};
                },
                {{2, 3}}),
            "Transpose _View Transpose");
}

TEST(Passes, ReplaceNegativeZerosInOnePass) {
  const auto replacing = [](int32_t mask) {
    return [mask](Inputs in) {
      const GraphBuilder& graph = in[0].graph();
      const Symbol x = in[0] * graph.constant(floats({4}, {0.0F, -0.0F, 1, -1}));
      const Symbol bits = graph.apply("Bitcast", {x}, {{"type", DType::kInt32}});
      const Symbol sign = graph.apply("BitwiseAnd", {bits, graph.constant(Tensor::scalar(mask))});
      return std::vector{where(logical_and(equal(x, 0), sign < 0), scalar_like(x, 7), x)};
    };
  };
  EXPECT_EQ(optimized_ops(replacing(std::numeric_limits<int32_t>::min()), {{3, 4}}),
            "Mul _ReplaceNegativeZeros");
  EXPECT_EQ(optimized_ops(replacing(1), {{3, 4}}).find("_Replace"), std::string::npos);
}

TEST(Passes, LeaveLargeConstantsToBeComputed) {
  EXPECT_EQ(optimized_ops(
                [](Inputs in) {
                  return std::vector{zeros(in[0].graph(), {DType::kFloat32, {8}})};
                },
                {{}}),
            "");
  EXPECT_EQ(optimized_ops(
                [](Inputs in) {
                  return std::vector{zeros(in[0].graph(), {DType::kFloat32, {100'000}})};
                },
                {{}}),
            "Fill");
}

TEST(Passes, MergeEqualInstructionsButNotRandomOnes) {
  EXPECT_EQ(optimized_ops(
                [](Inputs in) {
                  return std::vector{reduce_max(in[0]), reduce_max(in[0]), reduce_min(in[0])};
                },
                {{4}}),
            "Max Min");
  EXPECT_EQ(optimized_ops(
                [](Inputs in) {
                  return std::vector{matmul(in[0], in[0]), matmul(in[0], in[0], true)};
                },
                {{2, 2}}),
            "MatMul MatMul");
  const auto twice = [](Inputs in) {
    return std::vector{random_uniform(shape_of(in[0])), random_uniform(shape_of(in[0]))};
  };
  EXPECT_EQ(optimized_ops(twice, {{4}}), "RandomUniform RandomUniform");
}

TEST(Passes, FuseBiasAndReluIntoProducts) {
  EXPECT_EQ(optimized_ops([](Inputs in) { return std::vector{relu(in[2] + matmul(in[0], in[1]))}; },
                          {{3, 4}, {4, 5}, {5}}),
            "_FusedMatMul");
  const auto conv = [](Inputs in) {
    return std::vector{relu(bias_add(convolve(in[0], in[1], {1, 1}, Padding::kSame), in[2]))};
  };
  EXPECT_EQ(optimized_ops(conv, {{2, 4, 4, 3}, {3, 3, 3, 5}, {5}}), "_FusedConv2D");
}

TEST(Passes, KeepAProductThatIsUsedTwice) {
  const auto build = [](Inputs in) {
    const Symbol product = matmul(in[0], in[1]);
    return std::vector{bias_add(product, in[2]), product};
  };
  EXPECT_EQ(optimized_ops(build, {{3, 4}, {4, 5}, {5}}), "MatMul BiasAdd");
}

TEST(Passes, DoNotTakeAColumnForABias) {
  EXPECT_EQ(optimized_ops([](Inputs in) { return std::vector{matmul(in[0], in[0]) + in[1]}; },
                          {{3, 3}, {3, 1}}),
            "MatMul AddV2");
}

TEST(Passes, FoldAnSgdStepIntoItsGradient) {
  const auto step = [](Inputs in) {
    const Symbol loss = reduce_sum(square(matmul(in[0], in[1])));
    return std::vector{in[1] - in[2] * gradients(loss, std::span(&in[1], 1))[0]};
  };
  EXPECT_EQ(optimized_ops(step, {{3, 4}, {4, 5}, {}}), "MatMul _FusedElementwise _FusedMatMul");
}

TEST(Passes, TakeGradientsBeforeAPoolingAtItsSize) {
  const auto pooling = [](Extent size, Extent strides, Padding padding) {
    return [=](Inputs in) {
      const Symbol pooled = max_pool(relu(bias_add(in[0], in[1])), size, strides, padding);
      return gradients(reduce_sum(exp(pooled)), in);
    };
  };
  // Windows that tile the images, overlap, and leave gaps.
  for (const auto& build :
       {pooling({2, 2}, {2, 2}, Padding::kValid), pooling({3, 3}, {2, 1}, Padding::kSame),
        pooling({1, 2}, {2, 3}, Padding::kValid)}) {
    EXPECT_THAT(optimized_ops(build, {{2, 6, 6, 5}, {5}}),
                testing::EndsWith("MaxPool _FusedElementwise MaxPoolGrad BiasAddGrad"));
  }
}

TEST(Passes, KeepAMaskThatThePooledValuesDoNotDecide) {
  // The mask is that of input `masked`, and the pooled values those of `pooled`, by `side`.
  const auto masking = [](size_t masked, size_t pooled, int64_t side) {
    return [=](Inputs in) {
      const GraphBuilder& graph = in[0].graph();
      const Symbol spread =
          graph.apply("MaxPoolGrad",
                      {in[0], max_pool(in[pooled], {side, side}, {2, 2}, Padding::kValid), in[2]},
                      {{"ksize", std::vector<int64_t>{1, 2, 2, 1}},
                       {"strides", std::vector<int64_t>{1, 2, 2, 1}},
                       {"padding", "VALID"}});
      return std::vector{graph.apply("ReluGrad", {spread, in[masked]})};
    };
  };
  const std::vector<Shape> shapes = {{2, 4, 4, 3}, {2, 4, 4, 3}, {2, 2, 2, 3}};
  EXPECT_EQ(optimized_ops(masking(0, 0, 2), shapes), "MaxPool ReluGrad MaxPoolGrad");
  for (const auto& build : {masking(1, 0, 2), masking(0, 1, 2), masking(0, 0, 1)})
    EXPECT_EQ(optimized_ops(build, shapes), "MaxPool MaxPoolGrad ReluGrad");
}

TEST(Passes, FuseElementwiseChainsWithSeveralResults) {
  const auto momentum = [](Inputs in) {
    const Symbol velocity = 0.9 * in[1] + in[2];
    return std::vector{velocity, in[0] - 0.1 * velocity};
  };
  EXPECT_EQ(optimized_ops(momentum, {{1500}, {1500}, {1500}}), "_FusedElementwise");
}

TEST(Passes, EndAChainWhereAnOutsiderReadsIt) {
  const auto centre = [](Inputs in) {
    const Symbol y = exp(-in[0]);
    return std::vector{square(y - reduce_max(y))};
  };
  EXPECT_EQ(optimized_ops(centre, {{7}}), "_FusedElementwise Max _FusedElementwise");
}

TEST(Passes, CheckFinitenessInOnePass) {
  const auto check = [](Inputs in) { return std::vector{reduce_all(is_finite(in[0]))}; };
  EXPECT_EQ(optimized_ops(check, {{3, 50}}), "_AllFinite");
  EXPECT_FALSE(
      run_all(check, {floats({2}, {1, std::numeric_limits<float>::infinity()})})[0].item<bool>());
}

TEST(Passes, CheckADifferenceWhileTakingIt) {
  const auto change = [](Inputs in) {
    const Symbol difference = in[0] - in[1];
    return std::vector{reduce_all(is_finite(difference)), difference};
  };
  EXPECT_EQ(optimized_ops(change, {{3, 50}, {3, 50}}), "_FiniteSub");
  EXPECT_EQ(optimized_ops(change, {{3, 50}, {50}}), "Sub _AllFinite");
  constexpr float kLargest = std::numeric_limits<float>::max();
  for (int place = 0; place < 19; ++place) {
    for (const float other : {kLargest, -kLargest, std::numeric_limits<float>::quiet_NaN()}) {
      std::vector<float> a(19), b(19);
      a[place] = kLargest;
      b[place] = other;
      EXPECT_EQ(run_all(change, {floats({19}, a), floats({19}, b)})[0].item<bool>(),
                other == kLargest);
    }
  }
}

TEST(Passes, RunScalarsTogetherUntilAnotherOpReadsOne) {
  const auto build = [](Inputs in) {
    const Symbol first = cast(in[0], DType::kFloat64);
    const Symbol scaled = exp(in[1]) * where(first > 0, in[0], scalar_like(in[0], 2));
    return std::vector{scaled, first + cast(reduce_sum(scaled), DType::kFloat64)};
  };
  EXPECT_EQ(optimized_ops(build, {{}, {3}}), "_Scalars _FusedElementwise Sum _Scalars");
  const auto count = [](Inputs in) {
    Symbol total = cast(in[0], DType::kInt64);
    for (int step = 0; step < 60; ++step) total = total + step;
    return std::vector{total};
  };
  EXPECT_EQ(optimized_ops(count, {{}}), "_Scalars _Scalars");
}

TEST(Passes, KeepTheBitsOfScalars) {
  const auto build = [](Inputs in) {
    const Symbol more = in[0] > in[1], less = in[0] < in[1];
    std::vector out{in[0] + in[1],
                    in[0] - in[1],
                    equal(in[0], in[1]),
                    logical_or(more, less),
                    logical_and(logical_not(more), less),
                    where(more, in[0], in[1]),
                    cast(less, in[0].dtype())};
    for (const DType to :
         {DType::kBool, DType::kInt32, DType::kInt64, DType::kFloat32, DType::kFloat64})
      out.push_back(cast(in[0], to));
    return out;
  };
  const std::vector<double> numbers = {0, -2.5, 0x1p31 - 1, -0x1p63,
                                       std::numeric_limits<double>::quiet_NaN()};
  for (const DType dtype : {DType::kInt32, DType::kInt64, DType::kFloat32, DType::kFloat64}) {
    for (const double a : numbers) {
      for (const double b : numbers) {
        // Vectors go through the ops' own kernels.
        const auto of_shape = [&](const Shape& shape) {
          return run_all(build, {Tensor::full(dtype, shape, a), Tensor::full(dtype, shape, b)});
        };
        const std::vector<Tensor> fused = of_shape({}), plain = of_shape({1});
        for (size_t index = 0; index < fused.size(); ++index)
          ASSERT_TRUE(identical(fused[index], plain[index].reshaped({})))
              << index << ": " << a << ", " << b;
      }
    }
  }
}

TEST(Passes, AreShownOneByOne) {
  const std::vector<Tensor> inputs = {floats({2}, {1, 2})};
  engine::Program program = test::lowered(
      build_subgraph([](Inputs in) { return std::vector{in[0] * 0.5}; }, inputs), builtin_ops());
  std::map<std::string_view, std::string> dumps;
  engine::optimize(program, [&](std::string_view pass, const engine::Program& now) {
    dumps[pass] = to_string(now);
  });
  EXPECT_EQ(dumps["fold_constants"],
            "parameters %0:float32[2]\n%2:float32[2] = Mul(%0, 0.5)\nreturn %2\n");
}

}  // namespace
}  // namespace hansa::test
