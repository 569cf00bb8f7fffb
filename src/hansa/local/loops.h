// Loops inside a local computation.
#pragma once

#include <functional>

#include "hansa/local/symbols.h"

namespace hansa {

/// Folds `step` over the elements of `sequence`, from `zero`. The step is traced once, in the same
/// graph, so it may use any tensor there. It must give a state of `zero`'s type.
Symbols reduce(const Symbols& sequence, const Symbols& zero,
               const std::function<Symbols(const Symbols& state, const Symbols& element)>& step);

}  // namespace hansa
