// The `[analytics]` table: one statistic of one column of `[data]`. docs/analytics.md describes it.
#pragma once

#include "hansa/program/settings/setting.h"
#include "hansa/types/value.h"

namespace hansa::program {

/// Runs it over every training client, and gives the statistic's fields, then `noise_multiplier`,
/// `epsilon` and `delta` if there is noise. `top` is the whole file. Zero `threads` means the cores
/// that the process may use.
Value analyze(Setting top, int threads = 0);

}  // namespace hansa::program
