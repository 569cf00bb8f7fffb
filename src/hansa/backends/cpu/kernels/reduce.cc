#include "hansa/backends/cpu/kernels/reduce.h"

#include <algorithm>
#include <limits>

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/reduce.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// Independent chains of additions, to hide the latency of one.
constexpr size_t kChains = 4;

// The sum of `count` vectors that lie `stride` apart.
template <typename Lanes>
HWY_INLINE Vector sum_vectors(const float* x, size_t count, size_t stride, Lanes lanes) {
  Vector sums[kChains] = {zeros(), zeros(), zeros(), zeros()};
  size_t i = 0;
  for (; i + kChains <= count; i += kChains) {
    HANSA_UNROLL
    for (size_t c = 0; c < kChains; ++c) {
      sums[c] = hn::Add(sums[c], lanes.load(x + (i + c) * stride));
    }
  }
  for (; i < count; ++i) sums[0] = hn::Add(sums[0], lanes.load(x + i * stride));
  return hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
}

float pairwise_sum(const float* x, size_t count) {
  constexpr size_t kLeaf = 16 * kChains * kLanes;
  if (count > kLeaf) {
    const size_t half = hwy::RoundUpTo(count / 2, kLeaf);
    return pairwise_sum(x, half) + pairwise_sum(x + half, count - half);
  }
  const size_t rest = count % kLanes;
  return sum_lanes(
      hn::Add(sum_vectors(x, count / kLanes, kLanes, Whole()), Part(rest).load(x + count - rest)));
}

void sum_rows_loop(const float* x, size_t rows, size_t columns, float* out) {
  if (rows == 0) std::fill_n(out, columns, 0.0f);
  // Blocks keep the walk down a column in cache, and the chains of rounding errors short.
  constexpr size_t kBlock = 64;
  for (size_t row = 0; row < rows; row += kBlock) {
    const size_t count = std::min(kBlock, rows - row);
    for_each_vector(columns, [=](size_t c, auto lanes) HWY_ATTR {
      const Vector block = sum_vectors(x + row * columns + c, count, columns, lanes);
      lanes.store(row == 0 ? block : hn::Add(block, lanes.load(out + c)), out + c);
    });
  }
}

// The largest of `sign` times each number, times `sign` again.
float extreme_loop(const float* x, size_t count, float start, float sign) {
  Vector best[kChains] = {splat(sign * start), splat(sign * start), splat(sign * start),
                          splat(sign * start)};
  // `Max` does not promise to keep NaN.
  Mask is_nan = hn::IsNaN(best[0]);
  const auto take = [&](size_t chain, Vector value) HWY_ATTR {
    best[chain] = hn::Max(best[chain], hn::Mul(value, splat(sign)));
    is_nan = hn::Or(is_nan, hn::IsNaN(value));
  };
  size_t i = 0;
  for (; i + kChains * kLanes <= count; i += kChains * kLanes) {
    HANSA_UNROLL
    for (size_t c = 0; c < kChains; ++c) take(c, load(x + i + c * kLanes));
  }
  for (; i < count; i += kLanes) {
    const Part lanes(std::min(kLanes, count - i));
    take(0, hn::IfThenElse(lanes.mask(), lanes.load(x + i), splat(start)));
  }
  if (!hn::AllFalse(Floats(), is_nan)) return std::numeric_limits<float>::quiet_NaN();
  const Vector all = hn::Max(hn::Max(best[0], best[1]), hn::Max(best[2], best[3]));
  return sign * hn::GetLane(hn::MaxOfLanes(Floats(), all));
}

bool all_finite_loop(const float* x, size_t count) {
  // x - x is zero for a finite x and NaN otherwise, and NaN's bits survive an OR.
  Vector seen = zeros();
  const auto spoil = [](Vector value) HWY_ATTR { return hn::Sub(value, value); };
  for (; count >= 4 * kLanes; count -= 4 * kLanes, x += 4 * kLanes) {
    const Vector low = hn::Or(spoil(load(x)), spoil(load(x + kLanes)));
    const Vector high = hn::Or(spoil(load(x + 2 * kLanes)), spoil(load(x + 3 * kLanes)));
    seen = hn::Or(seen, hn::Or(low, high));
  }
  for_each_vector(
      count, [&](size_t i, auto lanes) HWY_ATTR { seen = hn::Or(seen, spoil(lanes.load(x + i))); });
  return hn::AllFalse(Floats(), hn::IsNaN(seen));
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(pairwise_sum);
HWY_EXPORT(sum_rows_loop);
HWY_EXPORT(extreme_loop);
HWY_EXPORT(all_finite_loop);

float sum(const float* x, size_t count) { return HWY_DYNAMIC_DISPATCH(pairwise_sum)(x, count); }

void sum_rows(const float* x, size_t rows, size_t columns, float* out) {
  if (columns == 1) {
    *out = sum(x, rows);
  } else {
    HWY_DYNAMIC_DISPATCH(sum_rows_loop)(x, rows, columns, out);
  }
}

float largest(const float* x, size_t count, float start) {
  return HWY_DYNAMIC_DISPATCH(extreme_loop)(x, count, start, 1);
}

float smallest(const float* x, size_t count, float start) {
  return HWY_DYNAMIC_DISPATCH(extreme_loop)(x, count, start, -1);
}

bool all_finite(const float* x, size_t count) {
  return HWY_DYNAMIC_DISPATCH(all_finite_loop)(x, count);
}

}  // namespace hansa::kernels
#endif
