// Internal. Small steps that the lowerings of array ops share.
#pragma once

#include "hansa/backends/xla/lowerings/lowering.h"
#include "hansa/backends/xla/lowerings/precision.h"

namespace hansa::xla {

// Elements.

/// As the op `Cast`.
Val cast(const Val& x, DType dtype);
/// `x` where the condition holds, and zero elsewhere.
Val or_zero(const Val& condition, const Val& x);
Val is_finite(const Val& x);
/// As `a / b` for floats, rounded once. XLA would multiply by a constant's inverse instead.
Val exact_quotient(const Val& a, const Val& b);
/// The dtype of a complex number's parts, or else `dtype` itself.
DType part_dtype(DType dtype);
Val real_part(const Val& z);
Val imaginary_part(const Val& z);
Val complex_of(const Val& real, const Val& imaginary);
/// A real `x` stays as it is.
Val conjugate(const Val& x);

/// For elementwise ops. A formula gets its operands `widened`, and its result is rounded once.
void add_formula(Lowerings& table, std::string_view ops, Val (*formula)(const Val&));
void add_formula(Lowerings& table, std::string_view ops, Val (*formula)(const Val&, const Val&));

// Axes.

Dims joined(Dims first, std::span<const Dim> rest);
/// With a new axis of size one, which is the last unless another is given.
Val expanded(const Val& x, std::optional<int64_t> axis = {});
Val stack(Vals parts, int64_t axis);
/// With the first `count` axes as one.
Val as_rows(const Val& x, int64_t count);
/// 0, 1, 2 and so on, as int32.
Val positions(Builder& builder, Dim count);
/// The sizes as a vector.
Val spelled(Builder& builder, const Dims& dims, DType dtype);
/// The axis that an input names, among `rank`.
int64_t named_axis(const Use& use, size_t input, int rank);
/// The result of an op that has nothing to compute.
Val zero_output(const Use& use, size_t index = 0);

// Checks.

/// Where `index` is in [0, limit).
Val is_below(const Val& index, Dim limit);
/// That every element of an integer input is in [0, limit).
void require_below(Use& use, size_t input, Dim limit);
/// That no element of an input is zero, if they are integers.
void require_divisor(Use& use, size_t input);
/// That a size, which may be padded, is not negative.
void require_natural(Use& use, Dim size);
/// Likewise for each, and gives them back.
Dims require_natural(Use& use, Dims sizes);

}  // namespace hansa::xla
