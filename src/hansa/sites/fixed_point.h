// Internal. Floats as integers, so that masks can cover an ordinary sum.
//
// An element becomes a whole number of steps of 2^-32. A scalar, such as a total of losses, may be
// far larger than a weight, so it becomes two integers: its whole part, and its fraction in steps.
#pragma once

#include "hansa/tensor/tensor.h"

namespace hansa::sites {

/// The spec of what is masked in place of such a tensor. Integers stay as they are.
TensorSpec fixed_point_spec(const TensorSpec& spec);

/// Throws an `ExecutionError` unless a sum of so many such tensors is sure to fit.
void check_fixed_point_range(const Tensor& values, size_t summands);
/// The values have passed that check.
Tensor to_fixed_point(const Tensor& values);
/// `total` is a sum of what `to_fixed_point` gave for tensors of that spec.
Tensor from_fixed_point(const Tensor& total, const TensorSpec& spec);

}  // namespace hansa::sites
