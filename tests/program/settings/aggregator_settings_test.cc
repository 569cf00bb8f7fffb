// `train.aggregator`, and what holds for every kind of it.
#include "hansa/program/settings/aggregator_settings.h"
#include "hansa/aggregators/clipping.h"
#include "hansa/aggregators/measurements.h"
#include "hansa/aggregators/presets.h"
#include "hansa/aggregators/transforms.h"
#include "hansa/compiler/compile.h"
#include "hansa/privacy/aggregators.h"
#include "hansa/program/settings/settings_file.h"
#include "tests/support/aggregators.h"
#include "tests/support/files.h"

namespace hansa::test {
namespace {

using namespace aggregators;
using ::testing::EndsWith;
using ::testing::HasSubstr;

program::AggregatorSettings read(const std::string& toml) {
  const ScratchFolder folder;
  write_file(folder / "a.toml", "[train]\naggregator = " + toml);
  return program::read_aggregator(
      program::read_settings(folder / "a.toml", {})["train"]["aggregator"]);
}

struct Case {
  const char* toml;
  /// How far its result may be from the weighted mean.
  float tolerance;
};

class EveryKind : public ::testing::TestWithParam<Case> {
 protected:
  const program::AggregatorSettings settings_ = read(GetParam().toml);
};

INSTANTIATE_TEST_SUITE_P(
    Aggregators, EveryKind,
    ::testing::ValuesIn<std::vector<Case>>({
        {"'mean'", 1e-6},
        {"{ kind = 'clip', norm = 99, inner = { kind = 'quantize', bits = 8 } }", 0.01},
        {"{ kind = 'zero', norm = 99, order = 'l2', inner = 'measure' }", 1e-6},
        {"{ kind = 'adaptive_clip', initial_estimate = 50, inner = 'adaptive_zero' }", 1e-6},
        {"{ kind = 'discretize', step = 0.01 }", 0.006},
        {"{ kind = 'top_k', fraction = 0.9, bits = 6 }", 0.2},
        {"{ kind = 'hadamard', block = 32 }", 0.03},
        {"'secure_sum'", 1e-3},
        {"{ kind = 'secure_sum', bound = 4, bits = 16, most_clients = 100 }", 1e-3},
        {"{ kind = 'robust_aggregator', clipping = false }", 1e-6},
        {"'compression_aggregator'", 1},
        {"'secure_aggregator'", 1},
        {"'median'", 1},
        {"{ kind = 'adaptive_clip', inner = 'trimmed_mean' }", 1},
        {"{ kind = 'krum', byzantine = 1, selected = 9 }", 1},
    }));

TEST_P(EveryKind, IsNearTheMeanWhateverTheThreads) {
  const Rows rows = random_rows(1, 21, 100);
  const std::vector<float> weights = {3, 0, 2};
  Rounds one(settings_.factory, "float32[100]", 1);
  Rounds three(settings_.factory, "float32[100]", 3);
  const std::vector<float> mean_row = Rounds(mean(), "float32[100]").run_rows(rows, weights);
  for (int round = 0; round < 2; ++round) {
    const std::vector<float> result = one.run_rows(rows, weights);
    EXPECT_THAT(result, are_near(mean_row, GetParam().tolerance));
    EXPECT_EQ(three.run_rows(rows, weights), result);
    EXPECT_EQ(to_string(three.state), to_string(one.state));
  }
}

TEST_P(EveryKind, KeepsItsStateFiniteThroughDegenerateRounds) {
  Rounds rounds(settings_.factory, "float32[2]");
  for (const Rows& rows :
       {Rows(), Rows{{0, 0}}, Rows{{NAN, 1}}, Rows{{INFINITY, -INFINITY}, {3e38, -3e38}}}) {
    rounds.run_rows(rows);
    EXPECT_TRUE(all_finite(rounds.state)) << to_string(rounds.state);
  }
  // So the finalizer flags the round.
  EXPECT_FALSE(all_finite(rounds.run({vector_of({0, 0})}, {0})));
  EXPECT_TRUE(all_finite(vector_of(rounds.run_rows(random_rows(1, 10, 2)))));
}

TEST_P(EveryKind, StreamsInOneStageUnlessItIsARobustRule) {
  const AggregationProcess process =
      settings_.factory.create(parse_type("<float32[300,100],float32[10]>"), DType::kFloat32);
  int client_stages = 0;
  bool collects = false;
  for (const compiler::Stage& stage : compiler::compile(process.next.expr()).stages) {
    client_stages += stage.has_clients() ? 1 : 0;
    EXPECT_TRUE(stage.kept.empty());
    for (const compiler::Aggregation& aggregation : stage.aggregations)
      collects = collects || aggregation.kind == compiler::Aggregation::Kind::kCollect;
  }
  EXPECT_EQ(client_stages, 1);
  EXPECT_EQ(collects, settings_.steps.back().is_robust_rule);
}

TEST(AggregatorSettings, ASumIgnoresTheWeights) {
  EXPECT_EQ(Rounds(read("'sum'").factory, "float32").run({1.0F, 2.0F}, {5, 5}).item<float>(), 3);
}

TEST(AggregatorSettings, AMessageNamesThePlace) {
  const auto refusal = [](const std::string& toml) { return message_of([&] { read(toml); }); };
  EXPECT_THAT(refusal("'medain'"), HasSubstr("a.toml:2: train.aggregator: "));
  EXPECT_THAT(refusal("'clip'"), HasSubstr("norm"));
  EXPECT_THAT(refusal("3"), HasSubstr("train.aggregator: expected a string"));
  EXPECT_THAT(refusal("{ kind = 'median', inner = 'mean' }"), HasSubstr("train.aggregator.inner"));
  EXPECT_THAT(
      refusal("{ kind = 'measure', inner = { kind = 'clip', norm = -1 } }"),
      EndsWith("a.toml:2: train.aggregator.inner: the clipping norm must be a positive number "
               "that float32 holds, got -1"));
  std::string deep = "'mean'";
  for (int level = 0; level < 16; ++level)
    deep = fmt::format("{{ kind = 'measure', inner = {} }}", deep);
  EXPECT_THAT(refusal(deep), HasSubstr("at most 16 deep"));
  const program::AggregatorSettings krum = read("{ kind = 'krum', byzantine = 2 }");
  krum.check_cohort(7);
  EXPECT_THAT(message_of([&] { krum.check_cohort(6); }), HasSubstr("needs at least 7 clients"));
}

Factory private_sum() {
  Factory factory = sum();
  factory.is_private = true;
  return factory;
}

TEST(AggregatorSettings, OnlyFixedBoundsMayStandAroundNoise) {
  const Factory safe = read("{ kind = 'zero', norm = 5, inner = { kind = 'clip', norm = 2 } }")
                           .around_private(private_sum());
  EXPECT_TRUE(safe.is_private);
  EXPECT_EQ(Rounds(safe, "float32").run({1.0F, 4.0F, 6.0F}).item<float>(), 3);
  for (const char* toml :
       {"'adaptive_zero'", "'quantize'", "'robust_aggregator'", "'measure'", "'sum'"})
    EXPECT_THROW(read(toml).around_private(private_sum()), ValueError) << toml;
  EXPECT_THAT(message_of([] {
                read("{ kind = 'clip', norm = 1, inner = 'median' }").around_private(private_sum());
              }),
              HasSubstr("train.aggregator.inner: \"median\" is a robust rule"));
}

TEST(AggregatorSettings, KeepTheCountAroundNoiseForARunsDiagnostics) {
  const Factory noisy = privacy::gaussian_fixed({}, 1);
  Rounds rounds(read("{ kind = 'clip', norm = 2 }").around_private(noisy), "float32");
  rounds.run({1.0F, 4.0F});
  EXPECT_EQ(rounds.measurements["clipped_count"].item<int32_t>(), 1);
  EXPECT_THAT(Rounds(clipping(2.0, noisy), "float32").measurements_type(),
              ::testing::Not(HasSubstr("count")));
}

TEST(Nesting, PassesOnWhetherTheInnerAggregatorIsPrivate) {
  for (const Factory& inner : {sum(), private_sum()}) {
    for (const Factory& outer :
         {mean({inner}), unweighted_mean(inner), without_weights(as_weighted(inner)),
          clipping(1.0, inner), adaptive_zeroing(inner), concatenated(inner), discretized(1, inner),
          hadamard_rotated(inner), fourier_rotated(inner), add_debug_measurements(inner)}) {
      EXPECT_EQ(outer.is_private, inner.is_private);
    }
  }
}

}  // namespace
}  // namespace hansa::test
