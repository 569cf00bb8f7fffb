// Internal. The aggregators that an experiment file and Python ask for by name.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "hansa/aggregators/factory.h"
#include "hansa/base/declaration.h"

namespace hansa::aggregators {

struct AggregatorDef {
  /// `inner` means nothing to one that wraps none.
  using Make = std::function<Factory(const declared::Values& values, const Factory& inner)>;

  declared::Declaration declaration;
  /// Set if it wraps another aggregator: the name of the one that it wraps by default.
  const char* default_inner = nullptr;
  /// The result is weighted, unless it wraps one that is not. Throws a `ValueError` for a value
  /// that is out of range.
  Make make;
  /// Set if it may stand around the private aggregator of a run, and puts it there. That is so if
  /// it changes each client's value by a rule that depends on no other client.
  Make around_private;
  /// Whether it needs each client's own value at the server.
  bool is_robust_rule = false;
  /// With a smaller cohort it never gives a result. If not set, one client is enough.
  std::function<int64_t(const declared::Values&)> fewest_clients;
};

const std::vector<AggregatorDef>& aggregator_defs();

}  // namespace hansa::aggregators
