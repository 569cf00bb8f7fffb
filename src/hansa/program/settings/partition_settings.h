// Internal. The kinds of `data.partition` that deal examples to new clients.
#pragma once

#include "hansa/data/federation.h"
#include "hansa/program/settings/kinds.h"

namespace hansa::program {

std::vector<Kind<data::Partitioner>> partition_kinds();

}  // namespace hansa::program
