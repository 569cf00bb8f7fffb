#include "hansa/backends/cpu/kernels/rotary.h"

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/rotary.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

HWY_FLATTEN void rotate_heads(const float* x, size_t heads, size_t width, const float* cos,
                              const float* sin, bool transposed, float* out) {
  const size_t half = width / 2;
  for_each_vector(half, [=](size_t at, auto lanes) HWY_ATTR {
    const Vector keep_u = lanes.load(cos + at), keep_v = lanes.load(cos + half + at);
    const Vector low = hn::Neg(lanes.load(sin + at)), high = lanes.load(sin + half + at);
    const Vector from_v = transposed ? high : low, from_u = transposed ? low : high;
    for (size_t place = at; place < heads * width; place += width) {
      const Vector u = lanes.load(x + place), v = lanes.load(x + place + half);
      lanes.store(hn::MulAdd(v, from_v, hn::Mul(u, keep_u)), out + place);
      lanes.store(hn::MulAdd(u, from_u, hn::Mul(v, keep_v)), out + place + half);
    }
  });
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(rotate_heads);

void rotate(const float* x, size_t heads, size_t width, const float* cos, const float* sin,
            bool transposed, float* out) {
  HWY_DYNAMIC_DISPATCH(rotate_heads)(x, heads, width, cos, sin, transposed, out);
}

}  // namespace hansa::kernels
#endif
