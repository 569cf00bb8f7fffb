#include "hansa/backends/cpu/kernels/gemm_methods.h"

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/gemm_finish.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

template <bool kAddend, bool kBias>
HWY_INLINE void finish_row(const float* product, size_t count, size_t at, const GemmArgs& args) {
  const Vector alpha = splat(args.alpha);
  const float *addend = args.addend, *bias = args.bias;
  float* const out = args.out + at;
  const bool has_relu = args.activation == Activation::kRelu;
  for_each_vector(count, [=](size_t c, auto lanes) HWY_ATTR {
    Vector value = hn::Mul(lanes.load(product + c), alpha);
    if constexpr (kAddend) value = hn::Add(value, lanes.load(addend + at + c));
    if constexpr (kBias) value = hn::Add(value, lanes.load(bias + c));
    lanes.store(has_relu ? relu(value) : value, out + c);
  });
}

HWY_FLATTEN void finish_rows(const FinishedRows& rows, const GemmArgs& args) {
  for (size_t row = 0; row < rows.count; ++row) {
    const float* product = rows.product + row * rows.stride;
    const size_t at = (rows.places == nullptr ? row : rows.places[row]) * rows.out_stride;
    if (args.addend != nullptr) {
      args.bias != nullptr ? finish_row<true, true>(product, rows.columns, at, args)
                           : finish_row<true, false>(product, rows.columns, at, args);
    } else {
      args.bias != nullptr ? finish_row<false, true>(product, rows.columns, at, args)
                           : finish_row<false, false>(product, rows.columns, at, args);
    }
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
  const size_t m = shape.m, n = shape.n;
  if (!changes_nothing) finish_gemm({product, m, n, n, n}, args);
}

void finish_gemm(const FinishedRows& rows, const GemmArgs& args) {
  HWY_DYNAMIC_DISPATCH(finish_rows)(rows, args);
}

}  // namespace hansa::kernels
#endif
