#include "hansa/backends/cpu/kernels/difference.h"

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/difference.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/update-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

bool subtract_and_check(const float* a, const float* b, float* out, size_t count) {
  FiniteCheck check;
  for_each_vector(count, [&check, a, b, out](size_t i, auto lanes) HWY_ATTR {
    const Vector difference = hn::Sub(lanes.load(a + i), lanes.load(b + i));
    check.see(difference);
    lanes.store(difference, out + i);
  });
  return check.holds();
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(subtract_and_check);

bool finite_difference(const float* a, const float* b, float* out, size_t count) {
  return HWY_DYNAMIC_DISPATCH(subtract_and_check)(a, b, out, count);
}

}  // namespace hansa::kernels
#endif
