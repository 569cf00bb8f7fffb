// Arithmetic on whole structs of tensors, such as a model's weights.
#pragma once

#include <string>

#include "hansa/local/symbols.h"

namespace hansa::leafwise {

/// The type's shapes must be static.
Symbols zeros(const GraphBuilder& graph, const Type& type);

// Two structs must have one structure.

Symbols add(const Symbols& a, const Symbols& b);
Symbols subtract(const Symbols& a, const Symbols& b);
/// The scalar `factor` is cast to each tensor's dtype.
Symbols scale(const Symbols& values, const Symbol& factor);
/// `condition` is a boolean scalar.
Symbols where(const Symbol& condition, const Symbols& if_true, const Symbols& if_false);
Symbols zero_unless(const Symbol& condition, const Symbols& values);

/// Whether every floating-point element is finite.
Symbol all_finite(const GraphBuilder& graph, const Symbols& values);
/// The L2 norm of all elements together, as a float64. Squares are summed in each tensor's own
/// dtype, so it is infinite if that overflows. Throws a `ValueError` if there is no tensor.
Symbol norm(const Symbols& values);
/// Scales `values` down, if need be, so that their `norm` is at most the scalar `bound`.
Symbols clip_by_norm(const Symbols& values, const Symbol& bound);

/// A struct like `values`, in which the field `name` is `value`. A new field comes last.
Symbols with_field(const Symbols& values, const std::string& name, const Symbols& value);

}  // namespace hansa::leafwise
