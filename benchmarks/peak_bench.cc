// The most float32 arithmetic that one core can do: independent fused multiply-adds in registers.
#include <benchmark/benchmark.h>

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "benchmarks/peak_bench.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

/// Gives the number of operations that it did.
double multiply_and_add(float factor, float* result) {
  constexpr size_t kChains = 12;
  constexpr size_t kSteps = 100'000;
  Vector sums[kChains];
  HANSA_UNROLL
  for (size_t chain = 0; chain < kChains; ++chain) sums[chain] = splat(static_cast<float>(chain));
  for (size_t step = 0; step < kSteps; ++step) {
    HANSA_UNROLL
    for (Vector& sum : sums) sum = hn::MulAdd(sum, splat(factor), splat(factor));
  }
  HANSA_UNROLL
  for (const Vector& sum : sums) *result += sum_lanes(sum);
  return 2.0 * kChains * kSteps * kLanes;
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {
namespace {

HWY_EXPORT(multiply_and_add);

void peak(benchmark::State& state) {
  float factor = 0.5;
  float result = 0;
  double operations = 0;
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(factor);
    operations += HWY_DYNAMIC_DISPATCH(multiply_and_add)(factor, &result);
    benchmark::DoNotOptimize(result);
  }
  state.counters["flops"] = {operations, benchmark::Counter::kIsRate};
}
BENCHMARK(peak)->MinTime(0.1)->Repetitions(8);

}  // namespace
}  // namespace hansa::kernels
#endif
