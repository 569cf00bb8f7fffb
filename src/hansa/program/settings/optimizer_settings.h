// Internal. Optimizers and their schedules, from their tables in an experiment file.
#pragma once

#include "hansa/learning/schedules.h"
#include "hansa/program/settings/setting.h"

namespace hansa::program {

struct OptimizerSettings {
  learning::Optimizer optimizer;
  /// Empty if the rate is constant.
  learning::Schedule schedule;
};

/// The default kind is SGD, and its default learning rate is `sgd_rate`.
OptimizerSettings read_optimizer(const Setting& table, double sgd_rate);
/// Likewise, but it refuses a schedule.
learning::Optimizer read_unscheduled_optimizer(const Setting& table, double sgd_rate);

}  // namespace hansa::program
