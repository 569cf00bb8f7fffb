// What each elementwise op does to a vector. Highway includes this file once per target.
#if defined(HANSA_KERNELS_ELEMENTWISE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HANSA_KERNELS_ELEMENTWISE_INL_H
#undef HANSA_KERNELS_ELEMENTWISE_INL_H
#else
#define HANSA_KERNELS_ELEMENTWISE_INL_H
#endif

#include <type_traits>

#include "hansa/backends/cpu/kernels/elementwise.h"
#include "hansa/backends/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {

template <UnaryOp kOp>
HWY_INLINE Vector apply(Vector x) {
  using enum UnaryOp;
  if constexpr (kOp == kNeg) return hn::Xor(x, splat(-0.0f));
  if constexpr (kOp == kAbs) return magnitude(x);
  if constexpr (kOp == kSquare) return hn::Mul(x, x);
  if constexpr (kOp == kSqrt) return hn::Sqrt(x);
  if constexpr (kOp == kRsqrt) return hn::Div(splat(1), hn::Sqrt(x));
  if constexpr (kOp == kReciprocal) return hn::Div(splat(1), x);
  if constexpr (kOp == kExp) return exp(x);
  if constexpr (kOp == kLog) return log(x);
  if constexpr (kOp == kTanh) return tanh(x);
  if constexpr (kOp == kSigmoid) return sigmoid(x);
  if constexpr (kOp == kRelu) return relu(x);
}

template <BinaryOp kOp>
HWY_INLINE Vector apply(Vector a, Vector b) {
  using enum BinaryOp;
  if constexpr (kOp == kAdd) return hn::Add(a, b);
  if constexpr (kOp == kSub) return hn::Sub(a, b);
  if constexpr (kOp == kMul) return hn::Mul(a, b);
  if constexpr (kOp == kDiv) return hn::Div(a, b);
  if constexpr (kOp == kDivNoNan) return hn::IfThenZeroElse(hn::Eq(b, zeros()), hn::Div(a, b));
  if constexpr (kOp == kMaximum) return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
  if constexpr (kOp == kMinimum) return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
  if constexpr (kOp == kSquaredDifference) return hn::Mul(hn::Sub(a, b), hn::Sub(a, b));
  if constexpr (kOp == kReluGrad) return hn::IfThenElseZero(hn::Gt(b, zeros()), a);
  if constexpr (kOp == kTanhGrad) return hn::Mul(b, hn::Sub(splat(1), hn::Mul(a, a)));
  if constexpr (kOp == kSigmoidGrad) return hn::Mul(hn::Mul(b, a), hn::Sub(splat(1), a));
}

template <auto kValue>
using Constant = std::integral_constant<decltype(kValue), kValue>;

/// Calls `body` with the op as a `Constant`.
template <typename Body>
HWY_INLINE void with_constant(UnaryOp op, const Body& body) {
  using enum UnaryOp;
  switch (op) {
    case kNeg:
      return body(Constant<kNeg>());
    case kAbs:
      return body(Constant<kAbs>());
    case kSquare:
      return body(Constant<kSquare>());
    case kSqrt:
      return body(Constant<kSqrt>());
    case kRsqrt:
      return body(Constant<kRsqrt>());
    case kReciprocal:
      return body(Constant<kReciprocal>());
    case kExp:
      return body(Constant<kExp>());
    case kLog:
      return body(Constant<kLog>());
    case kTanh:
      return body(Constant<kTanh>());
    case kSigmoid:
      return body(Constant<kSigmoid>());
    case kRelu:
      return body(Constant<kRelu>());
  }
}

template <typename Body>
HWY_INLINE void with_constant(BinaryOp op, const Body& body) {
  using enum BinaryOp;
  switch (op) {
    case kAdd:
      return body(Constant<kAdd>());
    case kSub:
      return body(Constant<kSub>());
    case kMul:
      return body(Constant<kMul>());
    case kDiv:
      return body(Constant<kDiv>());
    case kDivNoNan:
      return body(Constant<kDivNoNan>());
    case kMaximum:
      return body(Constant<kMaximum>());
    case kMinimum:
      return body(Constant<kMinimum>());
    case kSquaredDifference:
      return body(Constant<kSquaredDifference>());
    case kReluGrad:
      return body(Constant<kReluGrad>());
    case kTanhGrad:
      return body(Constant<kTanhGrad>());
    case kSigmoidGrad:
      return body(Constant<kSigmoidGrad>());
  }
}

}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
