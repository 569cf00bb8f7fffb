// FedBuff (Nguyen et al. 2022): clients train at their own pace, each from the weights that it was
// sent, and the server takes a step whenever a buffer of updates is full.
//
// A client's update depends only on what it was sent, so it is computed when its buffer is. A round
// is then one call with the buffer as its cohort, and `FedBuffSchedule` says who is in it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "hansa/learning/training_options.h"

namespace hansa::learning {

/// As FedAvg, but a client's data is `<weights=W,staleness=int32,batches=B*>`. It trains from those
/// weights, and its update is scaled by (1 + staleness) ^ -staleness_exponent before it is
/// aggregated. The paper weighs clients uniformly.
///
/// Averaged statistics start from the server's present ones, since stale changes would overshoot.
/// The options cannot have a distributor, or a private aggregator.
LearningProcess build_fed_buff(const Model& model, const TrainingOptions& options,
                               double staleness_exponent = 0.5);

struct FedBuffOptions {
  /// The clients that work at once.
  size_t concurrency = 1;
  /// The updates in a step of the server.
  size_t buffer_size = 1;
  /// If set, an update is dropped if the server has taken more steps since its client was sent off.
  std::optional<int64_t> max_staleness;
  /// Keys the choice of clients.
  uint64_t seed = 0;
};

/// From when a client is sent the weights until the server has its update, or gives up on it.
struct Trip {
  double seconds = 1;
  bool reports = true;
};

struct Buffer {
  struct Arrival {
    size_t client;
    int32_t staleness;
    Value weights;
  };

  /// `batches` is `{B*}@CLIENTS` for `clients()`. This is the `client_data` of `build_fed_buff`.
  Value client_data(const Value& batches) const;
  std::vector<size_t> clients() const;

  /// In order of arrival. No client is here twice.
  std::vector<Arrival> arrivals;
  /// The clients that were sent the weights while it filled.
  int64_t sent = 0;
  /// The trips that ended with no update, or with one that was too stale.
  int64_t lost = 0;
};

/// Who works when, on a virtual clock. A free place goes to a uniformly random client that is
/// neither at work nor in the buffer. It holds only the versions of the weights that some client
/// will report on. Copies are cheap and independent, so copy it before a round that may fail.
class FedBuffSchedule {
 public:
  /// `number` counts the trips of all clients.
  using Trips = std::function<Trip(size_t client, int64_t number)>;

  /// Throws a `ValueError` unless the concurrency and the buffer's size are in [1, population].
  FedBuffSchedule(size_t population, const FedBuffOptions& options);

  /// Runs the clock until the buffer is full. `weights` are the server's, after the last buffer.
  /// The buffer is short if 100 times the concurrency and its size in trips were lost first.
  Buffer next(const Value& weights, const Trips& trips);

  double seconds() const { return seconds_; }
  size_t versions_held() const { return versions_.size(); }

  /// Nested structs of tensors, whose sizes change from round to round.
  Value state() const;
  /// `weights` is their type. Throws a `TypeError` or a `ValueError` if `state` does not fit.
  void restore(const Value& state, const Type& weights);

 private:
  struct Flight {
    size_t client;
    /// The round in which it left, if it is going to report.
    std::optional<int64_t> version;
  };

  void forget_unneeded_versions();

  size_t population_;
  FedBuffOptions options_;
  int64_t round_ = 0;
  int64_t trips_ = 0;
  double seconds_ = 0;
  /// By when they end, and then by the trip's number.
  std::map<std::pair<double, int64_t>, Flight> flights_;
  std::map<int64_t, Value> versions_;
};

}  // namespace hansa::learning
