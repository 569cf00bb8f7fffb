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

HWY_INLINE Vector normal_cdf(Vector x) {
  return hn::Mul(erfc(hn::Mul(x, splat(-std::numbers::sqrt2_v<float> / 2))), splat(0.5F));
}

HWY_INLINE Vector gelu_slope(Vector x) {
  constexpr float kPeak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
  const Vector bell = exp(hn::Mul(hn::Mul(x, x), splat(-0.5F)));
  return hn::MulAdd(hn::Mul(x, splat(kPeak)), bell, normal_cdf(x));
}

// GELU's approximation is x sigmoid(x (kGeluLinear + kGeluCubic x^2)), as (1 + tanh u) / 2 is the
// sigmoid of 2u.
inline constexpr float kGeluLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
inline constexpr float kGeluCubic = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * 0.044715;

HWY_INLINE Vector gelu_gate(Vector x) {
  return sigmoid(hn::Mul(x, polynomial(hn::Mul(x, x), kGeluLinear, kGeluCubic)));
}

/// Of x * gate, where the gate is the sigmoid of a function whose slope, times x, is `pace`.
HWY_INLINE Vector gated_slope(Vector gate, Vector pace) {
  return hn::MulAdd(hn::Mul(gate, hn::Sub(splat(1), gate)), pace, gate);
}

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
  if constexpr (kOp == kRelu6) return at_most(relu(x), 6);
  if constexpr (kOp == kGelu) return hn::Mul(x, normal_cdf(x));
  if constexpr (kOp == kGeluTanh) return hn::Mul(x, gelu_gate(x));
  if constexpr (kOp == kSilu) return hn::Mul(x, sigmoid(x));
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
  if constexpr (kOp == kRelu6Grad)
    return hn::IfThenElseZero(hn::And(hn::Gt(b, zeros()), hn::Lt(b, splat(6))), a);
  if constexpr (kOp == kGeluGrad) return hn::Mul(a, gelu_slope(b));
  if constexpr (kOp == kGeluTanhGrad) {
    const Vector pace = hn::Mul(b, polynomial(hn::Mul(b, b), kGeluLinear, 3 * kGeluCubic));
    return hn::Mul(a, gated_slope(gelu_gate(b), pace));
  }
  if constexpr (kOp == kSiluGrad) return hn::Mul(a, gated_slope(sigmoid(b), b));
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
    case kRelu6:
      return body(Constant<kRelu6>());
    case kGelu:
      return body(Constant<kGelu>());
    case kGeluTanh:
      return body(Constant<kGeluTanh>());
    case kSilu:
      return body(Constant<kSilu>());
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
    case kRelu6Grad:
      return body(Constant<kRelu6Grad>());
    case kGeluGrad:
      return body(Constant<kGeluGrad>());
    case kGeluTanhGrad:
      return body(Constant<kGeluTanhGrad>());
    case kSiluGrad:
      return body(Constant<kSiluGrad>());
  }
}

}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
