#include "hansa/run/privacy_plan.h"

#include "hansa/base/random.h"
#include "hansa/privacy/sampling.h"
#include "hansa/run/sampling.h"

namespace hansa::program {
namespace {

using Kind = PrivacySettings::Mechanism;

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
