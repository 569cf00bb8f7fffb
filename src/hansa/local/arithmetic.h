// Internal. The local computations from which the arithmetic intrinsics are made. `T` is a tensor
// type or a struct of them, and each works tensor by tensor.
#pragma once

#include "hansa/graph/builder.h"
#include "hansa/ir/intrinsic.h"
#include "hansa/local/graph_program.h"

namespace hansa::internal {

/// `value`, which can be had only if `condition` holds everywhere. The error shows `shown`.
Symbol only_if(const Symbol& condition, const Symbol& value, const std::string& problem,
               const std::vector<Symbol>& shown = {});

/// Combines two tensors as a sum, minimum, maximum or generic intrinsic does. For a secure sum that
/// is not modular, they are not negative, and a total that their dtype does not hold is an error.
Symbol combine(Intrinsic intrinsic, const Symbol& a, const Symbol& b);

/// `(<T,T> -> T)` by `combine`.
GraphProgramPtr combine_program(const Type& type, Intrinsic intrinsic);

/// `( -> T)`: what a sum, minimum or maximum of nothing is. An unknown dimension is empty.
GraphProgramPtr neutral_program(const Type& type, Intrinsic intrinsic);

/// `(<T,W> -> T)` by the op "Mul" or "RealDiv", with the scalar `W` cast to each tensor's dtype.
GraphProgramPtr scale_program(const Type& type, DType scalar, std::string_view op);

}  // namespace hansa::internal
