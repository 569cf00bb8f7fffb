#include "hansa/backends/cpu/kernels/error_function.h"

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/error_function.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/math-inl.h"
#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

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

void erfc_loop(const float* x, float* out, size_t count) {
  for_each_vector(count, [=](size_t i, auto lanes) HWY_ATTR {
    const Vector value = lanes.load(x + i);
    const Vector tail = upper_tail(at_most(magnitude(value), 10.2F));
    lanes.store(hn::IfThenElse(hn::Lt(value, zeros()), hn::Sub(splat(2), tail), tail), out + i);
  });
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(erfc_loop);

void erfc(const float* x, float* out, size_t count) {
  HWY_DYNAMIC_DISPATCH(erfc_loop)(x, out, count);
}

}  // namespace hansa::kernels
#endif
