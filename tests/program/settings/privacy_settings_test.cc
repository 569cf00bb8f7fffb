#include <gmock/gmock.h>

#include "hansa/program/experiment.h"
#include "hansa/program/settings/privacy_settings.h"
#include "hansa/program/settings/settings_file.h"
#include "tests/support/files.h"
#include "tests/support/messages.h"

namespace hansa::program {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr Cohorts kPoisson{Sampling::kPoisson, 3383, 120, 1};

PrivacyPlan plan(const std::string& keys, const Cohorts& cohorts = kPoisson, int64_t rounds = 100) {
  const test::ScratchFolder folder;
  test::write_file(folder / "dp.toml", "privacy = {" + keys + "}");
  return {read_privacy_settings(read_settings(folder / "dp.toml")["privacy"]), cohorts, rounds};
}

TEST(PrivacySettings, GiveAnAggregatorASecretSamplerAndEpsilon) {
  PrivacyPlan fixed = plan("clip_norm = 1, noise_multiplier = 1.2");
  EXPECT_TRUE(fixed.aggregator().is_private);
  EXPECT_NEAR(fixed.epsilon(100), 1.986, 1e-3);
  EXPECT_NE(fixed.sampler()(1), fixed.sampler()(1));
  EXPECT_EQ(plan("mechanism = 'adaptive', noise_multiplier = 1.2").epsilon(100),
            fixed.epsilon(100));

  PrivacyPlan replay = plan("clip_norm = 1, noise_multiplier = 1.2, seed = 4, accountant = 'pld'");
  EXPECT_EQ(replay.sampler()(1), replay.sampler()(1));
  EXPECT_NEAR(replay.epsilon(100), 1.707, 2e-3);
  EXPECT_EQ(make_sampler(kPoisson)(1), make_sampler(kPoisson)(1));
}

TEST(PrivacySettings, ATargetIsMetAndCannotBeSpreadAnew) {
  PrivacyPlan first = plan("clip_norm = 1, target_epsilon = 2");
  EXPECT_THAT(first.epsilon(100), AllOf(testing::Le(2), testing::Gt(1.99)));
  first.check_resumed(first.noise_multiplier());
  const PrivacyPlan longer = plan("clip_norm = 1, target_epsilon = 2", kPoisson, 200);
  EXPECT_THAT(test::message_of([&] { longer.check_resumed(first.noise_multiplier()); }),
              HasSubstr("keep their number"));
}

TEST(PrivacySettings, RefuseSamplersThatAreNotModelled) {
  const std::string keys = "clip_norm = 1, noise_multiplier = 1";
  EXPECT_THAT(test::message_of([&] {
                plan(keys, {Sampling::kUniform, 100, 10});
              }),
              AllOf(HasSubstr("dp.toml:1: privacy: "), HasSubstr("train.sampling = \"poisson\"")));
  EXPECT_THAT(test::message_of([&] { plan(keys + ", mechanism = 'tree'"); }),
              HasSubstr("train.sampling = \"cyclic\""));
  EXPECT_EQ(plan(keys, {Sampling::kUniform, 100, 100}).epsilon(3),
            plan(keys, {Sampling::kCyclic, 100, 10}).epsilon(30));
}

TEST(PrivacySettings, RefuseImpossibleValues) {
  for (const auto& refused : std::vector<std::pair<std::string, std::string>>{
           {"noise_multiplier = 1", "clip_norm"},
           {"clip_norm = 0, noise_multiplier = 1", "privacy.clip_norm"},
           {"clip_norm = 1", "exactly one of"},
           {"clip_norm = 1, noise_multiplier = 1, target_epsilon = 1", "exactly one of"},
           {"clip_norm = 1, noise_multiplier = -1", "privacy.noise_multiplier"},
           {"clip_norm = 1, target_epsilon = 0", "privacy.target_epsilon"},
           {"clip_norm = 1, target_epsilon = 1e-9, delta = 1e-12", "allow a larger epsilon"},
           {"clip_norm = 1, noise_multiplier = 1, delta = 1", "privacy.delta"},
           {"clip_norm = 1, noise_multiplier = 1, target_quantile = 0.5", "\"adaptive\""},
           {"mechanism = 'adaptive', noise_multiplier = 12", "raise clipped_count_stddev"}}) {
    EXPECT_THAT(test::message_of([&] { plan(refused.first); }), HasSubstr(refused.second));
  }
}

TEST(PrivacySettings, RefuseDataThatMixesClients) {
  const test::ScratchFolder folder;
  test::write_file(folder / "dp.toml",
                   "data = { format = 'csv', path = 'a.csv' }\n"
                   "privacy = { clip_norm = 1, noise_multiplier = 1 }");
  for (const char* mixing : {"data.standardize=true", "data.missing=mean", "data.missing=median"}) {
    EXPECT_THAT(test::message_of([&] { read_experiment(folder / "dp.toml", {mixing}); }),
                HasSubstr("would bypass the privacy noise"));
  }
}

}  // namespace
}  // namespace hansa::program
