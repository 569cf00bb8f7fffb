#include "hansa/backends/cpu/kernels/gemm_methods.h"

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/gemm_finish.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

void finish_rows(const GemmShape& shape, const float* product, const GemmArgs args) {
  const size_t m = shape.m, n = shape.n;
  for (size_t row = 0; row < m * n; row += n) {
    for_each_vector(n, [&](size_t c, auto lanes) HWY_ATTR {
      Vector value = hn::Mul(lanes.load(product + row + c), splat(args.alpha));
      if (args.addend) value = hn::Add(value, lanes.load(args.addend + row + c));
      if (args.bias) value = hn::Add(value, lanes.load(args.bias + c));
      if (args.activation == Activation::kRelu) value = relu(value);
      lanes.store(value, args.out + row + c);
    });
  }
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(finish_rows);

void finish_gemm(const GemmShape& shape, const float* product, const GemmArgs& args) {
  const bool changes_nothing = product == args.out && args.alpha == 1 && !args.addend &&
                               !args.bias && args.activation == Activation::kNone;
  if (!changes_nothing) HWY_DYNAMIC_DISPATCH(finish_rows)(shape, product, args);
}

}  // namespace hansa::kernels
#endif
