// The list of the declared algorithms.
#include "hansa/learning/baselines.h"

namespace hansa::algorithm {

const std::vector<BaselineDef>& baseline_defs() {
  static const std::vector<BaselineDef> defs = {
      HANSA_DECLARED(BaselineDef, fed_avg),   HANSA_DECLARED(BaselineDef, fed_prox),
      HANSA_DECLARED(BaselineDef, fed_sgd),   HANSA_DECLARED(BaselineDef, mime_lite),
      HANSA_DECLARED(BaselineDef, scaffold),  HANSA_DECLARED(BaselineDef, fed_nova),
      HANSA_DECLARED(BaselineDef, fed_dyn),   HANSA_DECLARED(BaselineDef, moon),
      HANSA_DECLARED(BaselineDef, q_fed_avg), HANSA_DECLARED(BaselineDef, ditto),
      HANSA_DECLARED(BaselineDef, fed_rep),   HANSA_DECLARED(BaselineDef, per_fed_avg),
      HANSA_DECLARED(BaselineDef, pfed_me),   HANSA_DECLARED(BaselineDef, fed_proto),
      HANSA_DECLARED(BaselineDef, ifca)};
  return defs;
}

}  // namespace hansa::algorithm
