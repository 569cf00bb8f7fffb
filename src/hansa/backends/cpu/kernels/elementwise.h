// Single-precision loops over contiguous arrays. `out` may be one of the inputs. An element's
// result does not depend on its position, on the length or on alignment.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hansa::kernels {

/// All follow IEEE 754 at zeros, infinities and NaN; `kRelu` keeps NaN.
enum class UnaryOp {
  kNeg,
  kAbs,
  kSquare,
  kSqrt,
  kRsqrt,
  kReciprocal,
  kExp,
  kLog,
  kTanh,
  kSigmoid,
  kRelu,
  kRelu6,
  kGelu,
  kGeluTanh,
  kSilu,
};

enum class BinaryOp {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kDivNoNan,           ///< 0 where b is 0
  kMaximum,            ///< NaN if either is NaN
  kMinimum,            ///< NaN if either is NaN
  kSquaredDifference,  ///< (a - b)^2
  kReluGrad,           ///< a where b > 0, else 0
  kTanhGrad,           ///< b * (1 - a^2)
  kSigmoidGrad,        ///< b * a * (1 - a)
  // Each of these is a times the function's slope at b.
  kRelu6Grad,
  kGeluGrad,
  kGeluTanhGrad,
  kSiluGrad,
};

/// Which operand, if any, is one value used for every element.
enum class Operands { kArrays, kScalarFirst, kScalarSecond };

using UnaryLoop = void (*)(const float* x, float* out, size_t count);
using BinaryLoop = void (*)(const float* a, const float* b, float* out, size_t count);

/// The loop for this CPU. Look it up once and keep it.
UnaryLoop unary_loop(UnaryOp op);
BinaryLoop binary_loop(BinaryOp op, Operands operands);

/// out = a * a_scale + b * b_scale, with each product rounded.
void scaled_add(const float* a, float a_scale, const float* b, float b_scale, float* out,
                size_t count);

/// out = float(x) / divisor, correctly rounded.
void bytes_to_floats(const uint8_t* x, float divisor, float* out, size_t count);

}  // namespace hansa::kernels
