// What one round of training comes to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hansa::program {

struct Metric {
  std::string name;
  /// Not set in a round that does not measure it.
  std::optional<double> value;
  /// Whether a private run may show it: it comes from the noised model, the settings, and examples
  /// that the user set apart.
  bool is_public = false;
};

struct Metrics {
  /// Not set if there is no such metric, or it has no value.
  std::optional<double> operator[](std::string_view name) const;

  /// Adds those of `more`, with `prefix` before their names.
  void append(const Metrics& more, std::string_view prefix = "");

  std::vector<Metric> entries;
};

struct ClientMetrics {
  /// "train" for what a client measured while it trained. Otherwise the updated model was
  /// evaluated, on a client of "test" or "validation", or on a training client's "own_data".
  /// "baseline" and "personalized" are before and after a client's fine-tuning.
  std::string split;
  std::string id;
  /// Such as `loss`, `accuracy` and `examples`.
  Metrics metrics;
};

struct RoundResult {
  static constexpr double kSuspectLoss = 1e6;

  /// From 1.
  int64_t round = 0;
  /// The time to sample the cohort, train it and update the model, without evaluation.
  double seconds = 0;
  /// The further columns of metrics.csv, such as `train_loss`, `test_accuracy`, `epsilon` and
  /// `bytes_up`. Every round of a run has the same names, in the same order.
  Metrics metrics;
  /// Those that were asked for in this round.
  std::vector<ClientMetrics> clients;
  /// The ids of the clients whose update was not finite, and so got weight zero.
  std::vector<std::string> rejected;
  /// Whether the server kept its state, because the aggregate or the new state was not finite.
  bool update_refused = false;
  /// Whether no client brought an example.
  bool empty = false;
  /// After the last round, unless a held-out loss is below `kSuspectLoss`: the new model's median
  /// loss over a few clients, which one client's bad values do not spoil. In a private run it is
  /// public, or not set.
  std::optional<double> typical_loss;
  /// The same for an untrained model, if `typical_loss` is above `kSuspectLoss`.
  std::optional<double> untrained_loss;
  /// Beside those, where the training clients cannot be measured: whether the square of a trainable
  /// weight is past float32.
  bool weights_overflow = false;
};

}  // namespace hansa::program
