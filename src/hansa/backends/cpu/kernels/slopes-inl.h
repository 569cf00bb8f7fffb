// The derivatives of a recurrent cell's activations, from their results. Highway includes this
// file once per target.
#if defined(HANSA_KERNELS_SLOPES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HANSA_KERNELS_SLOPES_INL_H
#undef HANSA_KERNELS_SLOPES_INL_H
#else
#define HANSA_KERNELS_SLOPES_INL_H
#endif

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {

HWY_INLINE Vector sigmoid_slope(Vector y) { return hn::Mul(y, hn::Sub(splat(1), y)); }
HWY_INLINE Vector tanh_slope(Vector y) { return hn::NegMulAdd(y, y, splat(1)); }

}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
