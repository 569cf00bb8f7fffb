// Internal. The keys of an experiment that say what a run saves.
#pragma once

#include <string_view>

#include "hansa/program/settings/setting.h"
#include "hansa/run/options.h"

namespace hansa::program {

/// From `[checkpoint]`, `[output]` and `privacy.diagnostics` of the file's
/// top table. `first_defaults` is as `keeps_first_defaults` gives it.
RunSettings read_run_settings(const Setting& top, bool first_defaults = false);

/// Throws a `ValueError` if the run withholds exact figures, and has no place for those of `what`.
void check_may_tell_of_clients(const RunSettings& settings, std::string_view what);

}  // namespace hansa::program
