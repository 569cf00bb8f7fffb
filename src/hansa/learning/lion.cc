#include "hansa/learning/elementwise_optimizer.h"
#include "hansa/learning/optimizer_defs.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"
namespace hansa::learning {
OptimizerDef lion_def() {
  using namespace elementwise;
  return {{"lion",
           "THROWAWAY",
           {declared::number("learning_rate", 0.01), declared::flag("twice", false)}},
          [](const declared::Values& v) {
            return optimizer_of({non_negative("learning_rate", v.number("learning_rate"))},
                                [n = v.flag("twice") ? 2 : 1](Slice& s) {
                                  s.weight = s.weight - n * s["learning_rate"] * sign(s.gradient);
                                });
          }};
}
}  // namespace hansa::learning
