// Internal. Finds the clients that a model's loss would learn nothing from.
#pragma once

#include <string>
#include <vector>

#include "hansa/data/federation.h"

namespace hansa::data::internal {

/// A warning, if some of the encoded `clients` have no label but the one that the rules ignore. It
/// has their ids.
std::vector<std::string> describe_unlabelled(const TokenRules& rules, const ClientDataPtr& clients);

}  // namespace hansa::data::internal
