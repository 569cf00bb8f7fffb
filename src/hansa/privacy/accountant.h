// How much privacy a run of noisy rounds spends.
//
// The guarantee is (epsilon, delta) for one whole client: between a population, and the same one in
// which that client adds nothing. The size of the population is public.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace hansa::privacy {

namespace internal {
class LossDistribution;
}  // namespace internal

enum class Accounting {
  /// By Renyi divergences.
  kRdp,
  /// By the distribution of the privacy loss. It is tighter.
  kPld,
};

enum class Protocol {
  /// Independent noise, and the cohorts of `sample_poisson`.
  kPoisson,
  /// Independent noise, and the cohorts of a `CyclicSampler`.
  kCyclic,
  /// The noise of `tree_aggregation`, and the cohorts of a `CyclicSampler`.
  kTree,
};

struct Mechanism {
  double noise_multiplier = 1;
  int64_t population = 1;
  /// If it is the population, every client takes part in every round.
  int64_t clients_per_round = 1;
  Protocol protocol = Protocol::kPoisson;
};

/// Its results are upper bounds, and depend on nothing but the arguments. It keeps tables between
/// calls, so it is for one thread at a time. A setting out of range is a `ValueError`.
class Accountant {
 public:
  Accountant(const Mechanism& mechanism, double delta, Accounting accounting = Accounting::kRdp);
  Accountant(Accountant&&) noexcept;
  Accountant& operator=(Accountant&&) noexcept;
  ~Accountant();

  /// Infinite if there is no noise. `lost_rounds` were run and perhaps seen, and then run again
  /// from an earlier state. In a tree, each counts as the costliest that it could have been.
  double epsilon(int64_t rounds, int64_t lost_rounds = 0);

 private:
  Mechanism mechanism_;
  double delta_;
  Accounting accounting_;
  /// These two are for one round, and only if it samples.
  std::vector<double> divergences_;
  std::unique_ptr<internal::LossDistribution> losses_;
};

/// The least multiple of 0.0001 that, as the mechanism's multiplier, spends at most `epsilon` in so
/// many rounds. Throws a `ValueError` if none within the limit does.
double noise_multiplier_for(Mechanism mechanism, double epsilon, double delta, int64_t rounds,
                            Accounting accounting = Accounting::kRdp);

/// The least standard deviation that makes one release of L2 sensitivity 1 private, exactly (Balle
/// and Wang 2018).
double gaussian_stddev(double epsilon, double delta);

}  // namespace hansa::privacy
