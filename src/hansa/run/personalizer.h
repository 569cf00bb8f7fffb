// `evaluate.personalize`: some clients each fine-tune the server's model on half of their
// examples, and measure it on the other half, before and after.
#pragma once

#include <optional>

#include "hansa/run/plan.h"
#include "hansa/run/round_result.h"
#include "hansa/runtime/runtime.h"

namespace hansa::program {

struct Setup;

/// Internal.
class Personalizer {
 public:
  /// Throws a `ValueError` if there is no model.
  Personalizer(const Setup& setup, const PersonalizeSettings& settings);

  /// Whether the clients are training clients, for want of others.
  bool uses_training_clients() const { return uses_training_clients_; }
  /// The metrics' names, without values.
  Metrics unmeasured() const;
  /// Adds metrics to `result` and, if asked for, clients, of the splits "baseline" and
  /// "personalized". `weights` are as `Algorithm::weights` gives them.
  void evaluate(const Value& weights, bool per_client, const CallOptions& call,
                RoundResult& result) const;

 private:
  const Setup& setup_;
  bool uses_training_clients_;
  data::Batching batching_;
  /// The same clients, each with one half of its examples.
  data::ClientDataPtr halves_[2];
  std::optional<Computation> evaluation_;
};

}  // namespace hansa::program
