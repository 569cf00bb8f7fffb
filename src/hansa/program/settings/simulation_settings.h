// The `[simulate]` table of an experiment.
#pragma once

#include "hansa/program/settings/setting.h"
#include "hansa/run/simulation.h"

namespace hansa::program {

/// It allows the key `attack`, and leaves it to the caller.
SimulationSettings read_simulation_settings(const Setting& table);

}  // namespace hansa::program
