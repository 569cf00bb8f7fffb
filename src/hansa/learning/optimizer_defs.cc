#include "hansa/learning/optimizer_defs.h"

namespace hansa::learning {
namespace {

/// Adds a parameter that puts `wrap` around the optimizer, unless it has its own of that name.
void add_wrapper(OptimizerDef& def, const char* name, Optimizer (*wrap)(const Optimizer&, double)) {
  if (def.declaration.find(name) != nullptr) return;
  def.declaration.parameters.push_back(declared::number(name).or_absent());
  def.make = [=, make = def.make](const declared::Values& values) {
    return values.has(name) ? wrap(make(values), values.number(name)) : make(values);
  };
}

std::vector<OptimizerDef> with_wrappers(std::vector<OptimizerDef> defs) {
  for (OptimizerDef& def : defs) {
    add_wrapper(def, "weight_decay", with_weight_decay);
    add_wrapper(def, "clip_norm", with_gradient_clipping);
  }
  return defs;
}

}  // namespace

const std::vector<OptimizerDef>& optimizer_defs() {
  static const std::vector<OptimizerDef> defs = with_wrappers({
      HANSA_DECLARED(OptimizerDef, sgd),
      HANSA_DECLARED(OptimizerDef, adam),
      HANSA_DECLARED(OptimizerDef, adamw),
      HANSA_DECLARED(OptimizerDef, yogi),
      HANSA_DECLARED(OptimizerDef, adagrad),
      HANSA_DECLARED(OptimizerDef, rmsprop),
  });
  return defs;
}

}  // namespace hansa::learning
