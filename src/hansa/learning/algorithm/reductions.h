// Internal. Which aggregator each reduction of a round goes through.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "hansa/aggregators/guards.h"
#include "hansa/learning/algorithm/cutter.h"
#include "hansa/learning/algorithm/session.h"

namespace hansa::algorithm::internal {

class Reductions {
 public:
  /// Only those count that the next `weights` or other `results` need.
  /// Throws if the options' aggregator cannot take them.
  Reductions(const Session& session, const Definition& definition, const Symbols& weights,
             const Symbols& results);

  /// The options', or one of nothing if no reduction goes through that.
  const AggregationProcess& aggregator() const { return *aggregator_; }
  /// Those that a mean was given, in order.
  const std::vector<AggregationProcess>& own_aggregators() const { return own_; }

  /// For each of the clients' pieces: a value and a weight for each reduction that it makes, and
  /// then `<>` or, for the last piece, `ending`.
  std::map<size_t, Symbols> wanted(const Symbols& ending) const;

  struct States {
    Traced state;
    Traced measurements;
    std::vector<Traced> own;
    /// Of the clients in the options' aggregator.
    std::optional<Traced> weight;
    /// If so, that aggregator is not called, and `update` is what it would have been given.
    bool stops_at_update = false;
    std::optional<Traced> update;
  };
  /// Runs the round, with each reduction in its place. It gives what the `ending` of `wanted`
  /// became, and what was wanted of the server. `scale` multiplies the update.
  std::pair<Traced, Traced> run(Cutter& cutter, const std::optional<Traced>& scale,
                                States& states) const;

 private:
  std::optional<size_t> largest(const Liveness& upstream, bool of_means) const;
  void choose_attacked(const Liveness& upstream);
  void choose_aggregator(const Definition& definition, const Liveness& upstream);
  void join_all(const Definition& definition);
  void check_is_a_change() const;
  Traced through_aggregator(const Traced& value, const Traced& weight, States& states) const;
  Traced reduce(size_t index, const Traced& value, const Traced& weight, States& states) const;
  void reduce_all(size_t piece, const Traced& wanted, const std::optional<Traced>& scale,
                  States& states, Cutter& cutter) const;

  const Session& session_;
  /// By their numbers in the session.
  std::vector<size_t> live_;
  std::optional<size_t> main_;
  /// Those that an attack scales.
  std::set<size_t> attacked_;
  /// All that the aggregator takes, as one value.
  std::vector<size_t> joined_;
  bool is_private_ = false;
  std::optional<AggregationProcess> aggregator_;
  aggregators::Guards guards_;
  std::vector<AggregationProcess> own_;
  std::map<size_t, size_t> own_places_;
};

}  // namespace hansa::algorithm::internal
