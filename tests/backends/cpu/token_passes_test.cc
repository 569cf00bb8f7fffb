// The passes that matter most to models of tokens. `run_all` compares with the passes off.
#include <cmath>

#include "hansa/autodiff/gradients.h"
#include "hansa/backends/cpu/fused_product.h"
#include "hansa/backends/cpu/fusions.h"
#include "hansa/backends/cpu/plan.h"
#include "hansa/engine/engine.h"
#include "hansa/graph/precision.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/builtin.h"
#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"
#include "tests/support/graphs.h"
#include "tests/support/lowered.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using Symbols = std::vector<Symbol>;

constexpr int64_t kBatch = 3, kLength = 24, kRows = kBatch * kLength, kWidth = 72;

engine::Program optimized(const BuildMany& build, const std::vector<Tensor>& inputs,
                          int64_t activation_bytes = INT64_MAX) {
  engine::Program program = lowered(build_subgraph(build, inputs), builtin_ops());
  engine::optimize(program, {}, activation_bytes);
  return program;
}

int64_t count(const engine::Program& program, std::string_view op) {
  return std::ranges::count_if(program.code, [&](const auto& each) { return each.is(op); });
}

int64_t products_on_all_rows(const engine::Program& program) {
  return std::ranges::count_if(program.code, [&](const engine::Instruction& each) {
    return is_matrix_product(program, each) && !has_role(each, engine::Role::kLive);
  });
}

/// The mean over the rows whose label is not negative.
Symbol mean_loss(const Symbol& logits, const Symbol& labels) {
  const Symbol counts = labels >= 0;
  const Symbol losses =
      softmax_cross_entropy(logits, where(counts, labels, scalar_like(labels, 0)));
  return reduce_sum(where(counts, losses, scalar_like(losses, 0))) /
         reduce_sum(cast(counts, DType::kFloat32));
}

/// A padded batch, and the layers of a small transformer on it.
struct Tokens {
  enum : size_t { kX, kMask, kLabels, kScale, kWeights };

  explicit Tokens(uint64_t seed, size_t matrices) : random(seed) {
    std::vector<bool> seen;
    std::vector<int32_t> labels;
    for (int64_t example = 0; example < kBatch; ++example) {
      const auto length = static_cast<int64_t>(2 + random.below(kLength - 2));
      const bool pads_left = example == 1;
      for (int64_t place = 0; place < kLength; ++place) {
        seen.push_back((pads_left ? kLength - 1 - place : place) < length);
        const bool is_labelled = seen.back() && (labels.empty() || random.below(3) > 0);
        labels.push_back(is_labelled ? static_cast<int32_t>(random.below(kWidth)) : -1);
      }
    }
    inputs = {random_tensor(random, {kRows, kWidth}), Tensor::of({kBatch, 1, 1, kLength}, seen),
              Tensor::vector(labels), random_tensor(random, {kWidth}, 0.5, 1.5)};
    while (matrices-- > 0) inputs.push_back(random_tensor(random, {kWidth, kWidth}, -0.2, 0.2));
  }

  static Symbol normalized(const Symbol& x, Inputs in) {
    return x.graph().apply("HansaNormalize", {x, in[kScale], in[kScale] * 0.1});
  }

  static Symbol attended(const Symbol& x, Inputs in, size_t first, bool causal) {
    const auto heads = [&](size_t matrix) {
      return reshape(matmul(x, in[first + matrix], false, matrix == 1), {kBatch, kLength, 4, -1});
    };
    const Symbol seed = x.graph().constant(Tensor::vector<int64_t>({1, 2}));
    return reshape(
        x.graph().apply("HansaAttention", {heads(0), heads(1), heads(2), in[kMask], seed},
                        {{"scale", 0.2F}, {"causal", causal}, {"rate", 0.1F}}),
        {kRows, kWidth});
  }

  static Symbol encoded(Inputs in, bool causal) {
    Symbol x = in[kX];
    for (size_t first = kWeights; first + 4 <= in.size(); first += 4) {
      x = x + attended(normalized(x, in), in, first, causal);
      x = x + x.graph().apply("HansaGelu", {matmul(normalized(x, in), in[first + 3])});
    }
    return x;
  }

  static Symbols with_gradients(const Symbol& loss, Inputs in) {
    Symbols all = gradients(loss, std::span(in).subspan(kScale));
    all.push_back(loss);
    return all;
  }

  Random random;
  std::vector<Tensor> inputs;
};

TEST(SkipDeadRows, LeavesNoProductOnPaddingForwardOrBack) {
  for (const bool causal : {false, true}) {
    const Tokens tokens(1, 8);
    const auto build = [&](Inputs in) {
      return Tokens::with_gradients(mean_loss(Tokens::encoded(in, causal), in[Tokens::kLabels]),
                                    in);
    };
    run_all(build, tokens.inputs);
    EXPECT_EQ(products_on_all_rows(optimized(build, tokens.inputs)), 0);
  }
}

TEST(SkipDeadRows, FollowsAFirstTokenOrAMaskedMean) {
  const Tokens tokens(2, 4);
  for (const bool takes_first : {false, true}) {
    const auto build = [&](Inputs in) {
      const Symbol all = reshape(Tokens::encoded(in, false), {kBatch, kLength, kWidth});
      const Symbol flags = reshape(cast(in[Tokens::kMask], DType::kFloat32), {kBatch, kLength, 1});
      const Symbol pooled =
          takes_first ? slice(all, {0, 0, 0}, {-1, 1, -1}) : reduce_mean(all * flags, {1});
      const Symbol labels = slice(in[Tokens::kLabels], {0}, {kBatch});
      return Tokens::with_gradients(mean_loss(reshape(pooled, {kBatch, kWidth}), labels), in);
    };
    run_all(build, tokens.inputs);
    EXPECT_EQ(products_on_all_rows(optimized(build, tokens.inputs)), 0);
  }
}

TEST(SkipDeadRows, DoesNotReadThem) {
  Tokens tokens(3, 1);
  for (int64_t row = 0; row < kRows; ++row) {
    if (tokens.inputs[Tokens::kLabels].data<int32_t>()[row] < 0)
      tokens.inputs[Tokens::kX].mutable_data<float>()[row * kWidth] = NAN;
  }
  const auto build = [](Inputs in) {
    const Symbol loss = mean_loss(matmul(in[Tokens::kX], in.back()), in[Tokens::kLabels]);
    return Symbols{reduce_sum(gradients(loss, {&in.back(), 1})[0])};
  };
  EXPECT_FALSE(std::isnan(
      run_subgraph(build_subgraph(build, tokens.inputs), tokens.inputs)[0].item<float>()));
}

/// One of many ops, of which some mix rows and some do not.
Symbol random_layer(Random& random, const Symbol& x, const Symbol& other, Inputs in) {
  const Symbol cube = reshape(x, {kBatch, kLength, kWidth});
  const Symbol flags = reshape(cast(in[Tokens::kMask], DType::kFloat32), {kRows, 1});
  const auto flat = [](const Symbol& y) { return reshape(y, {kRows, kWidth}); };
  const auto swapped = [&](int axis, int64_t at) {
    std::vector<int64_t> begin(3), sizes(3, -1);
    begin[axis] = sizes[axis] = at;
    return flat(concat({slice(cube, begin, {-1, -1, -1}), slice(cube, {0, 0, 0}, sizes)}, axis));
  };
  const std::vector<std::function<Symbol()>> layers = {
      [&] { return x + other; },
      [&] { return x * tanh(other); },
      [&] { return x * flags; },
      [&] { return where(flags > 0, x, scalar_like(x, static_cast<double>(random.below(2)))); },
      [&] { return bias_add(x, in[Tokens::kScale]); },
      [&] { return x * in[Tokens::kScale]; },
      [&] { return Tokens::normalized(x + in[Tokens::kX], in); },
      [&] { return Tokens::attended(x, in, Tokens::kWeights, random.below(2) == 0); },
      [&] { return swapped(2, 30); },
      [&] { return swapped(1, 5); },
      [&] { return swapped(0, 1); },
      [&] { return flat(cube - reduce_mean(cube, {static_cast<int32_t>(random.below(3))}, true)); },
      [&] {
        return flat(cube * tanh(slice(cube, {0, 3, 0}, {-1, 1, -1})));
      },
      [&] {
        return transpose(x, {1, 0});
      },
      [&] { return matmul(x, other, true) * 0.1; },
      [&] { return sigmoid(x); },
  };
  return layers[random.below(layers.size())]();
}

TEST(SkipDeadRows, ChangesNoResultOfRandomGraphs) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    const Tokens tokens(seed, 3);
    const auto build = [&](Inputs in) {
      Random random(seed);
      Symbols made = {in[Tokens::kX]};
      for (int layer = 0; layer < 6; ++layer) {
        const Symbol other = made[random.below(made.size())];
        made.push_back(layer % 2 == 0 ? matmul(made.back(), in[Tokens::kWeights + layer / 2])
                                      : random_layer(random, made.back(), other, in));
      }
      Symbols all = Tokens::with_gradients(mean_loss(made.back(), in[Tokens::kLabels]), in);
      if (seed % 4 == 0) all.push_back(made[random.below(made.size())]);
      return all;
    };
    SCOPED_TRACE(seed);
    run_all(build, tokens.inputs);
  }
}

TEST(FuseClassifiers, GivesTheLossAndAnyOfItsGradients) {
  constexpr int64_t kClasses = 3200, kMany = 300;
  Random random(4);
  std::vector<int32_t> labels(kMany);
  for (int32_t& label : labels) label = static_cast<int32_t>(random.below(kClasses + 300)) - 300;
  for (int form = 0; form < 8; ++form) {
    const bool turned = form % 2 == 0;
    const std::vector<Tensor> inputs = {
        random_tensor(random, {kMany, 9}, -3, 3),
        random_tensor(random, turned ? Shape{kClasses, 9} : Shape{9, kClasses}),
        random_tensor(random, {kClasses}), Tensor::vector(labels)};
    const auto build = [&](Inputs in) {
      const Symbol loss =
          mean_loss(bias_add(matmul(in[0], in[1], false, turned), in[2]), in[3]) * kMany;
      Symbols all = gradients(loss, std::span(in).first(form / 2));
      all.push_back(loss);
      return all;
    };
    SCOPED_TRACE(form);
    run_all(build, inputs);
    const engine::Program program = optimized(build, inputs);
    EXPECT_EQ(count(program, "_FusedClassifier"), 1);
    EXPECT_EQ(count(program, "MatMul") + count(program, "_FusedMatMul"), 0);
  }
}

TEST(FuseClassifiers, KeepsTheOpsErrorAndLogitsThatOthersRead) {
  Random random(5);
  std::vector<Tensor> inputs = {random_tensor(random, {2, 3}), random_tensor(random, {3, 2500}),
                                ints({2}, {7, 2499})};
  const auto build = [](bool shows_logits) {
    return [=](Inputs in) {
      const Symbol logits = matmul(in[0], in[1]);
      return Symbols{softmax_cross_entropy(logits, in[2]), shows_logits ? logits : in[0]};
    };
  };
  run_all(build(true), inputs);
  EXPECT_EQ(count(optimized(build(true), inputs), "_FusedClassifier"), 0);
  inputs[2] = ints({2}, {7, 2500});
  EXPECT_THAT(message_of<ExecutionError>(
                  [&] { run_subgraph(build_subgraph(build(false), inputs), inputs); }),
              testing::HasSubstr("the label 2500 in row 1 is outside [0, 2500)"));
}

TEST(ReadNarrowWeights, WidensNoTiedTable) {
  Random random(6);
  const std::vector<Tensor> inputs = {run([](Inputs in) { return cast(in[0], DType::kBFloat16); },
                                          {random_tensor(random, {500, 12})}),
                                      ints({3}, {4, 499, 0})};
  const auto build = [](Inputs in) {
    const Symbol table = cast(in[0], DType::kFloat32);
    return Symbols{matmul(gather(table, in[1]), table, false, true)};
  };
  run_all(build, inputs);
  const engine::Program program = optimized(build, inputs);
  for (const engine::Instruction& each : program.code)
    EXPECT_LT(program.values[each.outputs[0]].shape.elements(), 500 * 12) << each.op->name();
}

TEST(Bfloat16, RoundsTheOperandsOfAProductAndOfItsGradients) {
  const auto build = [](Inputs in) {
    const Symbol y =
        in[0].graph().apply("MatMul", {in[0], in[1]}, {{internal::kPrecision, "bfloat16"}});
    return Symbols{y, gradients(y * in[0], {&in[1], 1})[0]};
  };
  const std::vector<Tensor> results =
      run_all(build, {floats({1, 1}, {1.003F}), floats({1, 1}, {257})});
  EXPECT_EQ(results[0].item<float>(), 256);
  EXPECT_EQ(results[1].item<float>(), 1);
}

TEST(RecomputeActivations, SavesMostMemoryAndChangesNoBit) {
  const Tokens tokens(7, 4 * 16);
  const auto build = [](Inputs in) {
    Symbols given = in;
    given[Tokens::kX] = in[Tokens::kX] * random_uniform(shape_of(in[Tokens::kX]));
    return Tokens::with_gradients(mean_loss(Tokens::encoded(given, true), in[Tokens::kLabels]), in);
  };
  const auto arena = [&](int64_t budget) {
    return engine::make_plan(optimized(build, tokens.inputs, budget), true)->arena_bytes;
  };
  const size_t whole = arena(INT64_MAX);
  EXPECT_EQ(arena(static_cast<int64_t>(whole)), whole);
  EXPECT_LT(arena(1), whole / 3);
  std::vector<std::vector<Tensor>> results;
  for (const int64_t budget : {INT64_MAX, int64_t{1}}) {
    std::vector<Tensor> arguments = tokens.inputs;
    Invocation invocation{3};
    native_engine({.activation_bytes = budget})
        ->load(build_subgraph(build, tokens.inputs))
        ->call(arguments, results.emplace_back(), invocation);
  }
  EXPECT_TRUE(std::ranges::equal(results[0], results[1], identical));
}

}  // namespace
}  // namespace hansa::test
