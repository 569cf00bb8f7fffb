#include "hansa/learning/optimizer_defs.h"

namespace hansa::learning {

const std::vector<OptimizerDef>& optimizer_defs() {
  static const std::vector<OptimizerDef> defs = {
      HANSA_DECLARED(OptimizerDef, sgd),     HANSA_DECLARED(OptimizerDef, adam),
      HANSA_DECLARED(OptimizerDef, adamw),   HANSA_DECLARED(OptimizerDef, yogi),
      HANSA_DECLARED(OptimizerDef, adagrad), HANSA_DECLARED(OptimizerDef, rmsprop),
  };
  return defs;
}

}  // namespace hansa::learning
