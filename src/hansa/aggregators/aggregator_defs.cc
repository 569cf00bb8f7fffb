#include "hansa/aggregators/aggregator_defs.h"

namespace hansa::aggregators {

const std::vector<AggregatorDef>& aggregator_defs() {
  static const std::vector<AggregatorDef> defs = {
      HANSA_DECLARED(AggregatorDef, mean),
      HANSA_DECLARED(AggregatorDef, sum),
      HANSA_DECLARED(AggregatorDef, clip),
      HANSA_DECLARED(AggregatorDef, zero),
      HANSA_DECLARED(AggregatorDef, adaptive_clip),
      HANSA_DECLARED(AggregatorDef, adaptive_zero),
      HANSA_DECLARED(AggregatorDef, quantize),
      HANSA_DECLARED(AggregatorDef, discretize),
      HANSA_DECLARED(AggregatorDef, top_k),
      HANSA_DECLARED(AggregatorDef, hadamard),
      HANSA_DECLARED(AggregatorDef, secure_sum),
      HANSA_DECLARED(AggregatorDef, median),
      HANSA_DECLARED(AggregatorDef, trimmed_mean),
      HANSA_DECLARED(AggregatorDef, krum),
      HANSA_DECLARED(AggregatorDef, measure),
      HANSA_DECLARED(AggregatorDef, robust_aggregator),
      HANSA_DECLARED(AggregatorDef, compression_aggregator),
      HANSA_DECLARED(AggregatorDef, secure_aggregator),
  };
  return defs;
}

}  // namespace hansa::aggregators
