// Internal. Finds a model's hints in its graph.
#pragma once

#include <vector>

#include "hansa/language/computation.h"
#include "hansa/learning/layout.h"

namespace hansa::learning {

/// `step` is as in `ModelParts`. For each trainable weight: the order of its axes in the first
/// transpose that reads it, if there is one.
std::vector<Layout> layouts_read_by(const Computation& step);

}  // namespace hansa::learning
