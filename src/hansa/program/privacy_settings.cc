#include "hansa/program/privacy_settings.h"

#include "hansa/base/random.h"
#include "hansa/privacy/limits.h"
#include "hansa/privacy/sampling.h"
#include "hansa/program/sampling.h"

namespace hansa::program {
namespace {

using Kind = PrivacySettings::Mechanism;

double read_number(const Setting& setting, double least, double most) {
  const double value = setting.number();
  if (value < least || value > most)
    setting.fail(fmt::format("expected from {:g} to {:g}, got {}", least, most, value));
  return value;
}

double read_positive(const Setting& setting) {
  const double value = setting.number();
  if (value <= 0) setting.fail(fmt::format("expected above 0, got {}", value));
  return value;
}

void read_adaptive_clip(const Setting& table, PrivacySettings& settings) {
  if (settings.mechanism != Kind::kAdaptive) {
    for (const char* key : {"target_quantile", "clip_learning_rate", "clipped_count_stddev"}) {
      if (const Setting* entry = table.find(key))
        entry->fail("this is for an adaptive clip; set privacy.mechanism = \"adaptive\"");
    }
    return;
  }
  privacy::AdaptiveClip& clip = settings.adaptive;
  clip.target_quantile = read_number(table.get("target_quantile", clip.target_quantile), 0, 1);
  clip.learning_rate = read_number(table.get("clip_learning_rate", clip.learning_rate), 0, 100);
  if (const Setting* stddev = table.find("clipped_count_stddev"))
    clip.count_stddev = read_positive(*stddev);
}

privacy::Protocol choose_protocol(Kind kind, const Cohorts& cohorts) {
  const bool modelled = cohorts.size == cohorts.population || cohorts.sampling == Sampling::kCyclic;
  if (kind == Kind::kTree) {
    if (modelled) return privacy::Protocol::kTree;
    throw ValueError(
        "tree aggregation needs a limit on how often a client takes part, which random cohorts "
        "lack; set train.sampling = \"cyclic\"");
  }
  if (modelled) return privacy::Protocol::kCyclic;
  if (cohorts.sampling == Sampling::kPoisson) return privacy::Protocol::kPoisson;
  throw ValueError(
      "the accountant does not model uniform cohorts of a fixed size; set train.sampling = "
      "\"poisson\", or let every client take part");
}

privacy::Mechanism choose_mechanism(const PrivacySettings& settings, const Cohorts& cohorts,
                                    int64_t rounds) {
  privacy::Mechanism mechanism{.population = static_cast<int64_t>(cohorts.population),
                               .clients_per_round = static_cast<int64_t>(cohorts.size),
                               .protocol = choose_protocol(settings.mechanism, cohorts)};
  mechanism.noise_multiplier =
      settings.noise_multiplier
          ? *settings.noise_multiplier
          : privacy::noise_multiplier_for(mechanism, settings.target_epsilon.value(),
                                          settings.delta, rounds, settings.accounting);
  return mechanism;
}

aggregators::Factory make_aggregator(const PrivacySettings& settings,
                                     const privacy::Mechanism& mechanism) {
  const privacy::NoiseOptions noise{
      mechanism.noise_multiplier, static_cast<double>(mechanism.clients_per_round), settings.seed};
  if (settings.mechanism == Kind::kTree)
    return privacy::tree_aggregation(noise, settings.clip_norm);
  if (settings.mechanism == Kind::kGaussian)
    return privacy::gaussian_fixed(noise, settings.clip_norm);
  privacy::AdaptiveClip clip = settings.adaptive;
  clip.initial_clip = settings.clip_norm;
  return privacy::gaussian_adaptive(noise, clip);
}

Sampler sampler_with(const Cohorts& cohorts, std::optional<uint64_t> poisson_seed) {
  if (cohorts.sampling == Sampling::kCyclic)
    return privacy::CyclicSampler(cohorts.population, cohorts.size, cohorts.seed);
  return [=](int64_t round) {
    return cohorts.sampling == Sampling::kPoisson
               ? privacy::sample_poisson(cohorts.population, cohorts.size, round, poisson_seed)
               : sample_cohort(cohorts.population, cohorts.size, cohorts.seed, round);
  };
}

}  // namespace

Sampling read_sampling(const Setting& name) {
  return static_cast<Sampling>(name.choice({"uniform", "poisson", "cyclic"}));
}

PrivacySettings read_privacy_settings(const Setting& table) {
  table.allow_keys({"mechanism", "clip_norm", "noise_multiplier", "target_epsilon", "delta",
                    "accountant", "seed", "target_quantile", "clip_learning_rate",
                    "clipped_count_stddev", "diagnostics"});
  PrivacySettings settings{.place = table.place()};
  settings.mechanism = static_cast<Kind>(
      table.get("mechanism", "gaussian").choice({"gaussian", "adaptive", "tree"}));
  settings.clip_norm = read_number(settings.mechanism == Kind::kAdaptive
                                       ? table.get("clip_norm", settings.adaptive.initial_clip)
                                       : table["clip_norm"],
                                   limits::kLeastClipNorm, limits::kClipNorm);

  const Setting* multiplier = table.find("noise_multiplier");
  const Setting* epsilon = table.find("target_epsilon");
  if ((multiplier == nullptr) == (epsilon == nullptr))
    table.fail("expected exactly one of noise_multiplier and target_epsilon");
  if (multiplier != nullptr)
    settings.noise_multiplier = read_number(*multiplier, 0, limits::kNoiseMultiplier);
  if (epsilon != nullptr) settings.target_epsilon = read_positive(*epsilon);

  const Setting delta = table.get("delta", settings.delta);
  settings.delta = delta.number();
  if (settings.delta <= 0 || settings.delta >= 1)
    delta.fail(fmt::format("expected above 0 and below 1, got {}", settings.delta));
  settings.accounting =
      static_cast<privacy::Accounting>(table.get("accountant", "rdp").choice({"rdp", "pld"}));
  if (const Setting* seed = table.find("seed")) settings.seed = seed->integer(0);
  read_adaptive_clip(table, settings);
  return settings;
}

void check_clients_are_independent(const Setting& data) {
  if (data.find("public_encoding") != nullptr) return;
  if (const Setting* standardize = data.find("standardize");
      standardize && standardize->boolean()) {
    standardize->fail(
        "the means and deviations of all clients' data would bypass the privacy noise; scale the "
        "data by constants instead, such as divide_by, or take them from a public_encoding");
  }
  const Setting* missing = data.find("missing");
  if (missing != nullptr && (missing->text() == "mean" || missing->text() == "median")) {
    missing->fail(
        fmt::format("the {} of all clients' data would bypass the privacy noise; use \"zero\" or "
                    "\"drop\", or take it from a public_encoding",
                    missing->text()));
  }
}

Sampler make_sampler(const Cohorts& cohorts) {
  return sampler_with(cohorts, derive_key(cohorts.seed, "cohort"));
}

PrivacyPlan::PrivacyPlan(const PrivacySettings& settings, const Cohorts& cohorts,
                         int64_t rounds) try
    : place_(settings.place),
      mechanism_(choose_mechanism(settings, cohorts, rounds)),
      accountant_(mechanism_, settings.delta, settings.accounting),
      aggregator_(make_aggregator(settings, mechanism_)),
      sampler_(sampler_with(cohorts, settings.seed)) {
} catch (Error& error) {
  // It is thrown on.
  error.add_context(settings.place);
}

double PrivacyPlan::epsilon(int64_t rounds, int64_t lost_rounds) {
  return accountant_.epsilon(rounds, lost_rounds);
}

void PrivacyPlan::check_resumed(double earlier_multiplier) const {
  if (earlier_multiplier == noise_multiplier()) return;
  throw ValueError(
      "{}: the rounds so far had a noise multiplier of {}, but these settings come to {}. A "
      "target_epsilon is spread over the rounds that were planned, so keep their number, or start "
      "a new run",
      place_, earlier_multiplier, noise_multiplier());
}

}  // namespace hansa::program
