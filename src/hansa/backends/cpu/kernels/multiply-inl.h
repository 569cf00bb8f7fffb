// The step of a register tile. Highway includes this file once per target.
#if defined(HANSA_KERNELS_MULTIPLY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HANSA_KERNELS_MULTIPLY_INL_H
#undef HANSA_KERNELS_MULTIPLY_INL_H
#else
#define HANSA_KERNELS_MULTIPLY_INL_H
#endif

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {

HWY_INLINE void add_product(Vector& sum, Vector a, Vector b) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  // Given the choice of the instruction's forms, GCC moves sums about, and spills some.
  asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
