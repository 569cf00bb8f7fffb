#include "hansa/backends/cpu/kernels/gru.h"

#include <algorithm>

#include "hansa/backends/cpu/kernels/panels.h"
#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/gru.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/math-inl.h"
#include "hansa/backends/cpu/kernels/slopes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// Both work on one example at one step. Short loops let the CPU overlap their long chains.

HWY_FLATTEN void activate(const GruShape& shape, const float* projected, const float* product,
                          const float* bias, const float* last, float* gates, float* memory,
                          float* output) {
  const size_t units = shape.units, third = 2 * units;
  const float* const update = gates + (shape.reset_first ? units : 0);
  const float* const reset = gates + (shape.reset_first ? 0 : units);
  const auto old = [&](size_t at, auto lanes) HWY_ATTR {
    return hn::Add(lanes.load(product + at), lanes.load(bias + at));
  };
  for_each_vector(third, [&](size_t at, auto lanes) HWY_ATTR {
    lanes.store(sigmoid(hn::Add(lanes.load(projected + at), old(at, lanes))), gates + at);
  });
  for_each_vector(units, [&](size_t u, auto lanes) HWY_ATTR {
    const Vector kept = old(third + u, lanes);
    const Vector candidate =
        tanh(hn::MulAdd(lanes.load(reset + u), kept, lanes.load(projected + third + u)));
    const Vector next =
        hn::MulAdd(lanes.load(update + u), hn::Sub(lanes.load(last + u), candidate), candidate);
    lanes.store(kept, memory + u);
    lanes.store(candidate, gates + third + u);
    lanes.store(next, output + u);
  });
}

/// The next step hands back `direct`, which is replaced, and `through_product`.
HWY_FLATTEN void differentiate(const GruShape& shape, const float* gates, const float* memory,
                               const float* last, const float* grad, const float* through_product,
                               float* direct, float* projected_grad, float* product_grad) {
  const size_t units = shape.units, third = 2 * units;
  const size_t update_at = shape.reset_first ? units : 0, reset_at = units - update_at;
  for_each_vector(units, [&](size_t u, auto lanes) HWY_ATTR {
    const Vector update = lanes.load(gates + update_at + u);
    const Vector reset = lanes.load(gates + reset_at + u);
    const Vector candidate = lanes.load(gates + third + u);
    const Vector dh = hn::Add(lanes.load(grad + u),
                              hn::Add(lanes.load(direct + u), lanes.load(through_product + u)));
    const Vector of_candidate =
        hn::Mul(hn::Mul(dh, hn::Sub(splat(1), update)), tanh_slope(candidate));
    const Vector of_update =
        hn::Mul(hn::Mul(dh, hn::Sub(lanes.load(last + u), candidate)), sigmoid_slope(update));
    const Vector of_reset =
        hn::Mul(hn::Mul(of_candidate, lanes.load(memory + u)), sigmoid_slope(reset));
    for (float* to : {projected_grad, product_grad}) {
      lanes.store(of_update, to + update_at + u);
      lanes.store(of_reset, to + reset_at + u);
    }
    lanes.store(of_candidate, projected_grad + third + u);
    lanes.store(hn::Mul(of_candidate, reset), product_grad + third + u);
    lanes.store(hn::Mul(dh, update), direct + u);
  });
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(activate);
HWY_EXPORT(differentiate);

void run_gru(const GruShape& shape, const float* projected, const float* first, const float* kernel,
             const float* bias, float* outputs, const GruTrace<float>& trace) {
  const size_t units = shape.units, slice = shape.batch * units;
  if (shape.steps * slice == 0) return;
  Panels recurrent(kernel, units, 3 * units, false, shape.batch);
  const float* last = first;
  for (size_t step = 0; step < shape.steps; last = outputs + step++ * slice) {
    recurrent.multiply(last);
    for (size_t row = 0, at = step * slice; row < shape.batch; ++row, at += units) {
      HWY_DYNAMIC_DISPATCH(activate)
      (shape, projected + 3 * at, recurrent.product(row), bias, last + row * units,
       trace.gates + 3 * at, trace.memory + at, outputs + at);
    }
  }
}

void run_gru_backward(const GruShape& shape, const float* kernel, const float* previous,
                      const GruTrace<const float>& trace, const float* grad,
                      const GruGradients& gradients) {
  const size_t units = shape.units, slice = shape.batch * units;
  std::fill_n(gradients.first, slice, 0.0F);
  if (shape.steps * slice == 0) return;
  Panels recurrent(kernel, 3 * units, units, true, shape.batch);
  for (size_t step = shape.steps; step-- > 0;) {
    for (size_t row = 0, at = step * slice; row < shape.batch; ++row, at += units) {
      HWY_DYNAMIC_DISPATCH(differentiate)
      (shape, trace.gates + 3 * at, trace.memory + at, previous + at, grad + at,
       recurrent.product(row), gradients.first + row * units, gradients.projected + 3 * at,
       gradients.product + 3 * at);
    }
    recurrent.multiply(gradients.product + 3 * step * slice);
  }
  for (size_t row = 0; row < shape.batch; ++row) {
    for (size_t u = 0; u < units; ++u)
      gradients.first[row * units + u] += recurrent.product(row)[u];
  }
}

}  // namespace hansa::kernels
#endif
