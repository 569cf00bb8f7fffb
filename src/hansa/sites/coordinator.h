// Internal. Decides which sites take part in each attempt at a round, until one succeeds.
#pragma once

#include <chrono>

#include "hansa/run/privacy_plan.h"
#include "hansa/run/remote_rounds.h"
#include "hansa/sites/inquiries.h"

namespace hansa::sites {

class Coordinator : public program::RemoteRounds {
 public:
  /// It refers to `switchboard`.
  Coordinator(ServeSettings settings, bool masked, Switchboard& switchboard, Log log);

  void prepare(program::Setup& setup) override;
  program::RoundResult run_round(int64_t round, const Train& train) override;
  void hand_out(std::string task, std::vector<Tensor> parameters) override;
  void amend(program::Metrics& metrics) const override;
  Value state() const override;
  void restore(const Value& state) override;

 private:
  using Clock = std::chrono::steady_clock;

  /// A site that fails sits out the rest of the round, and more rounds if it keeps failing, so that
  /// it does not hold up every one. It is called back early if there are too few others.
  struct Standing {
    int failures = 0;
    int64_t out_through_round = 0;
    Clock::time_point not_before;
    std::string last_failure;
  };

  void rehearse(const Train& train);
  /// Waits for enough of `sampled_`, and makes them the cohort.
  std::vector<Attempt::Member> gather(int64_t round);
  /// `missing` are the sampled sites that the cohort lacks.
  void check_patience(size_t needed, std::vector<std::string> missing);
  size_t number_of(const std::string& site) const;
  void note_failures(int64_t round, const Failures& failures);
  void bench(int64_t round, const std::string& site, const std::string& reason);
  /// For when sites that have nothing to add have left `sampled_`.
  void check_enough_are_left(int64_t round);

  const ServeSettings settings_;
  Switchboard& switchboard_;
  const Log log_;
  Inquiries inquiries_;
  Terms terms_;
  std::string encoding_;
  program::Sampler sample_;
  /// Made in the first round.
  std::optional<Offer> offer_;
  bool has_gathered_ = false;
  bool is_private_ = false;
  /// Whether epsilon rests on nobody's learning who is in a cohort. Then no message tells.
  bool hides_cohorts_ = false;

  /// By the sites' numbers.
  std::vector<Standing> standings_;
  /// The last attempt that counted each site, by name.
  std::map<std::string, uint64_t> counted_;
  /// Of the current round.
  std::vector<size_t> sampled_;
  std::vector<size_t> cohort_;
  bool may_repeat_ = true;
  bool has_diverged_ = false;
  bool is_resampled_ = false;
  int64_t attempts_ = 0;
  std::optional<Clock::time_point> short_since_;
};

}  // namespace hansa::sites
