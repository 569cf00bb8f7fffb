// Internal. The schedules that an experiment file and Python ask for by name.
#pragma once

#include <functional>
#include <vector>

#include "hansa/base/declaration.h"
#include "hansa/learning/schedules.h"

namespace hansa::learning {

struct ScheduleDef {
  /// Its summary is the factor of the rate after `r` rounds.
  declared::Declaration declaration;
  /// Throws a `ValueError` that names a parameter that is out of range.
  std::function<Schedule(double rate, const declared::Values&)> make;
};

/// The first is the default. Each has the parameter `warmup_rounds`.
const std::vector<ScheduleDef>& schedule_defs();

}  // namespace hansa::learning
