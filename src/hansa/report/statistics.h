// The figures of a report, over the runs of a group.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hansa/report/results.h"

namespace hansa::report {

/// Of the values that are finite.
struct Spread {
  int64_t count = 0;
  double mean = 0;
  /// The sample's standard deviation; zero for a single value.
  double deviation = 0;
};

Spread spread_of(std::span<const double> values);

/// The columns of the group's runs, but for `round`.
std::vector<std::string> metric_names(const Group& group);

struct FinalValue {
  /// The latest and the earliest round that it comes from.
  int64_t round = 0;
  Spread spread;
  int64_t first_round = 0;
};

/// In the last round where any of the runs has the metric, over those that do. If runs kept
/// their best models, it is in each one's own best round, but for epsilon, which all rounds spend.
std::optional<FinalValue> final_value(const Group& group, const std::string& metric);

struct Point {
  double round = 0;
  /// Summed over the rounds so far. Bytes are up and down together.
  double seconds = 0;
  double bytes = 0;
  double mean = 0;
  /// The mean less and plus one standard deviation over the runs.
  double low = 0;
  double high = 0;
};

/// A point for each round in which a run has a finite value. If that makes more than `most`, which
/// is at least 3, neighbours become one with their mean and their extremes; the ends stay exact.
std::vector<Point> curve(const Group& group, const std::string& metric, size_t most);

struct ClientSpread {
  std::string metric;
  int64_t round = 0;
  /// A client counts once for each run.
  int64_t count = 0;
  double mean = 0;
  /// From the 0th to the 100th.
  std::vector<double> percentiles;
  /// The few clients that do worst, worst first.
  std::vector<ClientScores::Entry> worst;
};

/// Over the runs that kept their best models, or else got furthest. Not set if none has scores for
/// that split.
std::optional<ClientSpread> client_spread(const Group& group, const std::string& split);

}  // namespace hansa::report
