// How a run samples its cohorts, and the noise and the accounting that make it private.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hansa/aggregators/factory.h"
#include "hansa/privacy/accountant.h"
#include "hansa/privacy/aggregators.h"

namespace hansa::program {

/// With `kChosen`, a `CohortChooser` gives them.
enum class Sampling { kUniform, kPoisson, kCyclic, kChosen };

struct PrivacySettings {
  enum class Mechanism { kGaussian, kAdaptive, kTree };

  Mechanism mechanism = Mechanism::kGaussian;
  /// With `kAdaptive`, it is the first round's.
  double clip_norm = 1;
  /// Exactly one of these is set.
  std::optional<double> noise_multiplier;
  std::optional<double> target_epsilon;
  double delta = 1e-5;
  privacy::Accounting accounting = privacy::Accounting::kRdp;
  /// Replays the noise and the cohorts, and so voids the guarantee against anyone who knows it.
  std::optional<uint64_t> seed;
  /// Used by `kAdaptive`, but for `initial_clip`.
  privacy::AdaptiveClip adaptive;
  /// Whether exact figures are wanted, for a file of their own.
  bool diagnostics = false;
  /// For messages, such as "dp.toml:30: privacy".
  std::string place = "privacy";
};

struct Cohorts {
  Sampling sampling = Sampling::kUniform;
  size_t population = 0;
  /// On average, with Poisson sampling.
  size_t size = 0;
  /// The experiment's. The cohorts that a guarantee needs kept secret do not use it.
  uint64_t seed = 0;
};

/// The clients of a round, counted from 1, in increasing order.
using Sampler = std::function<std::vector<size_t>(int64_t round)>;

/// For a run that is not private: cohorts depend only on the seed and the round.
Sampler make_sampler(const Cohorts& cohorts);

/// What a private run is made of. The guarantee holds only if all three parts are used.
class PrivacyPlan {
 public:
  /// Throws a `ValueError` that says what to change if the guarantee would not hold.
  PrivacyPlan(const PrivacySettings& settings, const Cohorts& cohorts, int64_t rounds);

  /// An unweighted mean over a fixed denominator. Apply its result even if the cohort is empty.
  const aggregators::Factory& aggregator() const { return aggregator_; }
  /// Without a privacy seed, Poisson cohorts differ on every call, so call it once per round.
  const Sampler& sampler() const { return sampler_; }
  /// After `rounds`, and `lost_rounds` more that were run and then replayed after a crash.
  double epsilon(int64_t rounds, int64_t lost_rounds = 0);

  /// Keep it in checkpoints, for `check_resumed`.
  double noise_multiplier() const { return mechanism_.noise_multiplier; }
  /// Throws a `ValueError` if earlier rounds had other noise, as when a run with a `target_epsilon`
  /// is resumed with more rounds.
  void check_resumed(double earlier_multiplier) const;

 private:
  std::string place_;
  privacy::Mechanism mechanism_;
  privacy::Accountant accountant_;
  aggregators::Factory aggregator_;
  Sampler sampler_;
};

}  // namespace hansa::program
