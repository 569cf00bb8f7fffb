// The maximum of a window of 2 x 2, and its place. Highway includes this file once per target.
#if defined(HANSA_KERNELS_CHOICES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HANSA_KERNELS_CHOICES_INL_H
#undef HANSA_KERNELS_CHOICES_INL_H
#else
#define HANSA_KERNELS_CHOICES_INL_H
#endif

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {

struct Maximum {
  Vector value;
  /// The bits of an integer.
  Vector choice;
};

HWY_INLINE Maximum first_maximum(Vector a, Vector b, Vector c, Vector d) {
  const auto at = [](Vector value, int32_t place) HWY_ATTR {
    return Maximum{value, hn::BitCast(Floats(), hn::Set(Ints(), place))};
  };
  const auto better = [](Maximum early, Maximum late) HWY_ATTR {
    const Mask wins = hn::AndNot(hn::Le(late.value, early.value), hn::Eq(early.value, early.value));
    return Maximum{hn::IfThenElse(wins, late.value, early.value),
                   hn::IfThenElse(wins, late.choice, early.choice)};
  };
  return better(better(at(a, 0), at(b, 1)), better(at(c, 2), at(d, 3)));
}

}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
