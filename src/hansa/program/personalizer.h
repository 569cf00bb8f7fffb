// `evaluate.personalize`: some clients each fine-tune the server's model on half of their
// examples, and measure it on the other half, before and after.
#pragma once

#include <cstdint>
#include <optional>

#include "hansa/data/client_data.h"
#include "hansa/learning/optimizers.h"
#include "hansa/program/round_result.h"
#include "hansa/program/setting.h"
#include "hansa/runtime/runtime.h"

namespace hansa::program {

struct PersonalizeSettings {
  /// At most so many: of the validation clients, else the test ones, else the training ones.
  int64_t clients = 100;
  int64_t epochs = 1;
  /// If not set, those of training.
  std::optional<int64_t> batch_size;
  std::optional<learning::Optimizer> optimizer;
  /// For messages.
  std::string place = "evaluate.personalize";
};

PersonalizeSettings read_personalize_settings(const Setting& table);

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
