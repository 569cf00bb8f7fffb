// Rounding to bfloat16. Highway includes this file once per target.
#if defined(HANSA_KERNELS_ROUNDING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HANSA_KERNELS_ROUNDING_INL_H
#undef HANSA_KERNELS_ROUNDING_INL_H
#else
#define HANSA_KERNELS_ROUNDING_INL_H
#endif

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {

/// To the nearest bfloat16, ties to even. The carry would turn some NaNs into numbers.
HWY_INLINE Vector rounded(Vector x) {
  const hn::RebindToUnsigned<Floats> tag;
  const auto bits = hn::BitCast(tag, x);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(tag, 1));
  const auto near =
      hn::And(hn::Add(hn::Add(bits, odd), hn::Set(tag, 0x7fff)), hn::Set(tag, 0xffff0000));
  return hn::IfThenElse(hn::IsNaN(x), hn::BitCast(Floats(), hn::Set(tag, 0x7fc00000)),
                        hn::BitCast(Floats(), near));
}

}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
