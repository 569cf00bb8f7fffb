// Internal. The metrics of a classifier that an experiment file and Python ask for by name.
#pragma once

#include <functional>
#include <vector>

#include "hansa/base/declaration.h"
#include "hansa/ops/ranking.h"

namespace hansa::learning {

/// A whole set's totals: float64 vectors, with an element for each class or label.
struct ClassTotals {
  /// Predicted, and actual too.
  Symbol hits;
  Symbol predicted;
  Symbol actual;
  /// All decisions, whether yes or no.
  Symbol counted;
  /// Set only for a metric that ranks.
  hansa::internal::CurveAreas areas;
};

struct MetricDef {
  /// It has no parameters: all metrics share one `Reading`, so that they share their totals.
  declared::Declaration declaration;
  /// Whether it needs the order of the scores.
  bool ranks = false;
  /// Its value for each class, or NaN for a class that has none. The metric is their mean.
  std::function<Symbol(const ClassTotals&)> of_classes;
};

const std::vector<MetricDef>& metric_defs();

}  // namespace hansa::learning
