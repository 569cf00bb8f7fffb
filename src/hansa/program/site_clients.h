// Internal. An experiment's data, with real sites in place of its training clients.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "hansa/program/settings/data_settings.h"

namespace hansa::program {

/// The encoding and the examples to evaluate on are the coordinator's, from `[data]` or
/// `sites.encoding`, and are public. `fingerprint` stands for the sites' examples.
DataSettings with_sites(const Setting& top, const std::vector<std::string>& names,
                        const std::function<std::string(const data::Encoding&)>& fingerprint);

}  // namespace hansa::program
