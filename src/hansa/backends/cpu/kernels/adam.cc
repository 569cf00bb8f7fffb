#include "hansa/backends/cpu/kernels/adam.h"

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/adam.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

void adam_loop(AdamStep step, const float* grad, float* weights, float* mean, float* variance,
               size_t count) {
  for_each_vector(count, [=](size_t i, auto lanes) HWY_ATTR {
    const auto approach = [&](float* average, Vector target, float beta) HWY_ATTR {
      const Vector old = lanes.load(average);
      const Vector fresh = hn::MulAdd(hn::Sub(target, old), splat(1 - beta), old);
      lanes.store(fresh, average);
      return fresh;
    };
    const Vector g = lanes.load(grad + i);
    const Vector m = approach(mean + i, g, step.beta_1);
    const Vector v = approach(variance + i, hn::Mul(g, g), step.beta_2);
    const Vector change =
        hn::Div(hn::Mul(m, splat(step.rate)), hn::Add(hn::Sqrt(v), splat(step.epsilon)));
    lanes.store(hn::Sub(lanes.load(weights + i), change), weights + i);
  });
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(adam_loop);

void adam_step(const AdamStep& step, const float* grad, float* weights, float* mean,
               float* variance, size_t count) {
  HWY_DYNAMIC_DISPATCH(adam_loop)(step, grad, weights, mean, variance, count);
}

}  // namespace hansa::kernels
#endif
