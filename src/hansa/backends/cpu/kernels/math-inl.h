// Vector exp, log, tanh and sigmoid: within three ulp over all floats, denormals included, and
// with the limits and NaNs of the C library; and erfc. Highway includes this file once per target.
#if defined(HANSA_KERNELS_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HANSA_KERNELS_MATH_INL_H
#undef HANSA_KERNELS_MATH_INL_H
#else
#define HANSA_KERNELS_MATH_INL_H
#endif

#include <limits>
#include <numbers>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// The high part has few bits, so its product with an exponent is exact without an FMA.
inline constexpr float kLn2High = 355.0f / 512;
inline constexpr float kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);

/// c0 + c1 * x + c2 * x^2 + ...
template <typename... Rest>
HWY_INLINE Vector polynomial(Vector x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(c0);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(c0));
  }
}

HWY_INLINE Vector magnitude(Vector x) { return hn::AndNot(splat(-0.0f), x); }

/// The smaller of `x` and `limit`, or NaN if `x` is.
HWY_INLINE Vector at_most(Vector x, float limit) {
  return hn::IfThenElse(hn::Gt(x, splat(limit)), splat(limit), x);
}

HWY_INLINE Vector power_of_two(hn::Vec<Ints> exponent) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::Add(exponent, hn::Set(Ints(), 127))));
}

/// e^x = 2^exponent * (1 + fraction)
struct SplitExp {
  hn::Vec<Ints> exponent;
  Vector fraction;
};

HWY_INLINE SplitExp split_exp(Vector x) {
  // Adding this rounds to an integer and leaves that integer in the low bits.
  const Vector shifter = splat(0x1.8p23f);
  const Vector shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), shifter);
  const Vector n = hn::Sub(shifted, shifter);
  const Vector r = hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x));
  const Vector series =
      polynomial(r, 1.0f / 2, 1.0f / 6, 1.0f / 24, 1.0f / 120, 1.0f / 720, 1.0f / 5040);
  return {hn::Sub(hn::BitCast(Ints(), shifted), hn::BitCast(Ints(), shifter)),
          hn::MulAdd(hn::Mul(r, r), series, r)};
}

HWY_INLINE Vector exp(Vector x) {
  // Results that round to zero are masked, not computed: an underflow is slow on some CPUs.
  const Mask vanishes = hn::Lt(x, splat(-104));
  const SplitExp split = split_exp(hn::IfThenZeroElse(vanishes, at_most(x, 89)));
  // Two factors reach the denormals and infinity, which one cannot.
  const auto half = hn::ShiftRight<1>(split.exponent);
  const Vector scaled = hn::Mul(hn::Add(split.fraction, splat(1)), power_of_two(half));
  return hn::IfThenZeroElse(vanishes, hn::Mul(scaled, power_of_two(hn::Sub(split.exponent, half))));
}

HWY_INLINE Vector log(Vector x) {
  const Mask tiny = hn::Lt(x, splat(std::numeric_limits<float>::min()));
  const Vector normal = hn::IfThenElse(tiny, hn::Mul(x, splat(0x1p24f)), x);
  // normal = 2^exponent * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  const auto bits = hn::BitCast(Ints(), magnitude(normal));
  const auto lowest = hn::BitCast(Ints(), splat(std::numbers::sqrt2_v<float> / 2));
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, lowest));
  const Vector f =
      hn::Sub(hn::BitCast(Floats(), hn::Sub(bits, hn::ShiftLeft<23>(exponent))), splat(1));
  const Vector n = hn::Sub(hn::ConvertTo(Floats(), exponent), hn::IfThenElseZero(tiny, splat(24)));
  // log(1 + f) = 2 atanh(s), and 2s = f - s * f keeps the leading term exact.
  const Vector s = hn::Div(f, hn::Add(f, splat(2)));
  const Vector z = hn::Mul(s, s);
  const Vector series = polynomial(z, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9);
  const Vector log1p = hn::NegMulAdd(s, hn::NegMulAdd(z, series, f), f);
  Vector result = hn::MulAdd(n, splat(kLn2High), hn::MulAdd(n, splat(kLn2Low), log1p));
  result = hn::IfThenElse(hn::Lt(x, splat(kInfinity)), result, x);
  result = hn::IfThenElse(hn::Eq(x, zeros()), splat(-kInfinity), result);
  return hn::IfThenElse(hn::Lt(x, zeros()), splat(std::numeric_limits<float>::quiet_NaN()), result);
}

HWY_INLINE Vector tanh(Vector x) {
  // Past 10 the result rounds to 1.
  const Vector size = at_most(magnitude(x), 10);
  const SplitExp split = split_exp(hn::Add(size, size));
  const Vector scale = power_of_two(split.exponent);
  const Vector expm1 = hn::MulAdd(scale, split.fraction, hn::Sub(scale, splat(1)));
  return hn::CopySignToAbs(hn::Div(expm1, hn::Add(expm1, splat(2))), x);
}

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector e = exp(hn::Or(x, splat(-0.0f)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, zeros()), e, splat(1)), hn::Add(e, splat(1)));
}

/// erfc(z) = exp(-z^2) t P(2t - 1), with t = 2 / (2 + z). P is a least-squares fit for z up to
/// 10.2, beyond which the result is zero in float32.
HWY_INLINE Vector upper_tail(Vector z) {
  const Vector t = hn::Div(splat(2), hn::Add(splat(2), z));
  const Vector fit = polynomial(hn::Sub(hn::Add(t, t), splat(1)), 0.510791361F, 0.343580484F,
                                0.139735833F, 0.0182177704F, -0.0107521042F, -0.00321663055F,
                                0.00152349751F, 0.000360946811F, -0.000266413466F, 2.52557093e-05F);
  // The exponential would magnify the rounding of z^2. The square of z's first 12 bits has none.
  const Vector high = hn::And(z, hn::BitCast(Floats(), hn::Set(Ints(), ~0xfff)));
  const Vector rest = exp(hn::Mul(hn::Sub(high, z), hn::Add(high, z)));
  return hn::Mul(hn::Mul(hn::Mul(t, fit), rest), exp(hn::Neg(hn::Mul(high, high))));
}

HWY_INLINE Vector erfc(Vector x) {
  const Vector tail = upper_tail(at_most(magnitude(x), 10.2F));
  return hn::IfThenElse(hn::Lt(x, zeros()), hn::Sub(splat(2), tail), tail);
}

}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
