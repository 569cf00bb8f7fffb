// Internal. How a model file holds each constant once, however many of its graphs read it.
#pragma once

#include "hansa/language/computation.h"
#include "hansa/learning/constants.h"

namespace hansa::program {

/// With a placeholder, which names it, for each constant whose elements a node shares.
Computation without_constants(const Computation& part, const learning::Constants& constants);
/// The inverse. Throws a `ValueError` if a placeholder names none of them.
Computation with_constants(const Computation& part, const learning::Constants& constants);

Computation computation_of(const Tensor& tensor);
/// The inverse. Throws a `ValueError` for any other computation.
Tensor tensor_of(const Computation& computation);

}  // namespace hansa::program
