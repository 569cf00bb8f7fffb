// The `[simulate]` table of an experiment.
#pragma once

#include "hansa/program/settings/setting.h"
#include "hansa/run/plan.h"

namespace hansa::program {

/// It allows the key `attack`, and leaves it to the caller.
SimulationSettings read_simulation_settings(const Setting& table);

/// Refuses the table's `partial_work` and `min_epochs` where they would do nothing.
void check_shortened_work(const Setting& table, const std::string& algorithm, const Traits& traits,
                          const data::Batching& work);

}  // namespace hansa::program
