// Internal. Small parts of op definitions that several families share.
#pragma once

#include <vector>

#include "hansa/graph/builder.h"

namespace hansa::internal {

/// The shape rule of an op whose only output is a scalar.
void infer_scalar(const OpCall& call);

/// The one shape that all inputs must have. Throws a `ValueError` if two disagree.
Shape common_shape(const OpCall& call);

/// The gradient rule of an op whose outputs do not vary smoothly with its inputs.
std::vector<Symbol> no_gradient(const GradientContext& context);

/// Sizes or indices, as int32 or int64. Throws if the dtype is another, or cannot hold them.
Tensor integer_tensor(DType dtype, const Shape& shape, const std::vector<int64_t>& values);

/// The value of an integer input that must be a scalar, if it is known.
std::optional<int64_t> scalar_integer(const OpCall& call, size_t input);

}  // namespace hansa::internal
