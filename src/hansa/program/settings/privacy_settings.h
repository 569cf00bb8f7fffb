// The `[privacy]` table and `train.sampling`. docs/privacy.md describes them.
#pragma once

#include "hansa/program/settings/setting.h"
#include "hansa/run/privacy_plan.h"

namespace hansa::program {

/// "uniform", "poisson", "cyclic" or "chosen".
Sampling read_sampling(const Setting& name);

/// Checks all that can be checked without the data.
PrivacySettings read_privacy_settings(const Setting& table);

/// Refuses a `[data]` table that makes one client's examples depend on another's values. The
/// figures of a `public_encoding` are nobody's.
void check_clients_are_independent(const Setting& data);

}  // namespace hansa::program
