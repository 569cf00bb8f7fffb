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

void erfc_loop(const float* x, float* out, size_t count) {
  for_each_vector(
      count, [=](size_t i, auto lanes) HWY_ATTR { lanes.store(erfc(lanes.load(x + i)), out + i); });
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
