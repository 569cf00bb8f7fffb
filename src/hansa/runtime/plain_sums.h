// Internal. The commonest step of a tree, without the cost of calling an engine.
#pragma once

#include <span>

#include "hansa/compiler/stages.h"

namespace hansa::internal {

/// Does what the aggregation's `combine` would, bit for bit, if that only adds, and each tensor of
/// `left` can take its sum. It consumes `right`. Otherwise it changes nothing, and gives false.
bool add_in_place(const compiler::Aggregation& aggregation, std::span<Tensor> left,
                  std::span<Tensor> right);

}  // namespace hansa::internal
