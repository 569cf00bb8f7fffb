#include "hansa/aggregators/aggregator_defs.h"
#include "hansa/aggregators/robust_rules.h"
namespace hansa::aggregators {
AggregatorDef midhinge_def() {
  return {
      .declaration = {"midhinge", "THROWAWAY", {declared::integer("percent", 25).within(0, 49)}},
      .make = [](const declared::Values& v,
                 const Factory&) { return trimmed_mean(v.integer("percent") / 100.0); },
      .is_robust_rule = true};
}
}  // namespace hansa::aggregators
