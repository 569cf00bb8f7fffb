// The key `train.aggregator`. docs/aggregators.md describes it.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "hansa/aggregators/factory.h"
#include "hansa/program/settings/setting.h"

namespace hansa::program {

struct AggregatorSettings {
  /// One of the nested tables.
  struct Step {
    std::string kind;
    /// Such as "mlp.toml:21: train.aggregator.inner".
    std::string place;
    /// Whether it is the median, the trimmed mean or Krum.
    bool is_robust_rule = false;
    /// Set if it may stand around a private aggregator, and puts it there. That is so if it
    /// changes each client's value by a rule that depends on no other client.
    std::function<aggregators::Factory(const aggregators::Factory&)> around_private;
    /// With a smaller cohort it never gives a result.
    size_t fewest_clients = 0;
  };

  /// The unweighted `innermost` in place of the mean, under the other steps. Throws a `ValueError`,
  /// with the place and the remedy, for a step that would void the guarantee.
  aggregators::Factory around_private(const aggregators::Factory& innermost) const;
  /// Throws a `ValueError` if no round of this many clients could give a result.
  void check_cohort(size_t clients) const;

  /// It is weighted, so it serves either weighting.
  aggregators::Factory factory = aggregators::mean();
  /// The outermost is first.
  std::vector<Step> steps;
};

/// Reads a table with a `kind`, or the name of a kind alone.
AggregatorSettings read_aggregator(const Setting& setting);

}  // namespace hansa::program
