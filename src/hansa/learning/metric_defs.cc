#include "hansa/learning/metric_defs.h"

#include "hansa/ops/math.h"

namespace hansa::learning {

const std::vector<MetricDef>& metric_defs() {
  using Totals = const ClassTotals&;
  static const std::vector<MetricDef> defs = {
      {.declaration = {"auroc",
                       "The chance that a positive scores above a negative. A tie counts half. It "
                       "is undefined for a set with one class"},
       .ranks = true,
       .of_classes = [](Totals t) { return t.areas.roc; }},
      {.declaration = {"average_precision",
                       "The mean, over the positives, of the precision among all that score at "
                       "least as high. It is undefined without a positive"},
       .ranks = true,
       .of_classes = [](Totals t) { return t.areas.average_precision; }},
      {.declaration = {"precision",
                       "The share of the predicted positives that are right, or 0 without any"},
       .of_classes = [](Totals t) { return divide_no_nan(t.hits, t.predicted); }},
      {.declaration = {"recall", "The share of the positives that are predicted, or 0 without any"},
       .of_classes = [](Totals t) { return divide_no_nan(t.hits, t.actual); }},
      {.declaration = {"f1", "The harmonic mean of precision and recall, or 0 if both are"},
       .of_classes = [](Totals t) { return divide_no_nan(2 * t.hits, t.predicted + t.actual); }},
  };
  return defs;
}

}  // namespace hansa::learning
