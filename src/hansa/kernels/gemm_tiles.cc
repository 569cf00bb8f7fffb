#include <algorithm>

#include "hansa/base/threads.h"
#include "hansa/kernels/even_split.h"
#include "hansa/kernels/gemm_methods.h"
#include "hansa/kernels/tiles.h"

namespace hansa::kernels {
namespace {

// A tile walks down columns of `b`, which hardware prefetches badly, so the sum is cut into slabs
// of rows of `b`.
struct SlabPlan {
  size_t depth;
  bool prefetch;
};

// Also bounds the chain of rounding errors.
constexpr size_t kDeepestSlab = 1024;

SlabPlan plan_slabs(size_t m, size_t n) {
  // A tile several cache lines wide runs well from the second-level cache. Two slabs fit there, and
  // the work on one fetches the next in memory order.
  if (widest_tile() >= 64) return {std::clamp<size_t>(65536 / n, 64, kDeepestSlab), true};
  // A narrower one needs a slab that fits the first level, or so few rows that the hardware follows
  // each. Taller products give up some of that for fewer passes over the result.
  return {std::clamp<size_t>(8192 / n, std::clamp<size_t>(m, 16, 32), kDeepestSlab), false};
}

void multiply_part(const GemmShape& shape, const GemmArgs& args, Range rows, Range columns) {
  if (rows.count == 0) return;
  const size_t m = shape.m, n = shape.n, k = shape.k;
  StridedProduct slab{.args = args,
                      .rows = rows.count,
                      .columns = columns.count,
                      .a_row_stride = shape.transpose_a ? 1 : k,
                      .out_row_stride = n,
                      .inner = {.a_stride = shape.transpose_a ? m : 1, .b_stride = n}};
  slab.args.a += rows.first * slab.a_row_stride;
  slab.args.out += rows.first * n + columns.first;
  if (args.addend) slab.args.addend += rows.first * n + columns.first;

  const SlabPlan plan = plan_slabs(m, n);
  const EvenSplit slabs(k, plan.depth);
  for (size_t i = 0, first = 0; i < slabs.parts(); first += slabs.size(i++)) {
    const bool is_last = i + 1 == slabs.parts();
    if (i > 0) {
      slab.args.a += slab.inner.count * slab.inner.a_stride;
      slab.args.addend = slab.args.out;
    }
    slab.inner.count = slabs.size(i);
    slab.args.b = args.b + first * n + columns.first;
    slab.args.bias = is_last && args.bias ? args.bias + columns.first : nullptr;
    slab.args.activation = is_last ? args.activation : Activation::kNone;
    slab.prefetch = slab.args.b + slabs.size(i) * n;
    const bool prefetches = plan.prefetch && !is_last && columns.count == n;
    slab.prefetch_count = prefetches ? slabs.size(i + 1) * n : 0;
    multiply_in_tiles(slab);
  }
}

}  // namespace

void gemm_by_tiles(const GemmShape& shape, const GemmArgs& args) {
  constexpr size_t kLineFloats = 16;
  const size_t m = shape.m, n = shape.n, k = shape.k;
  const bool is_update = shape.transpose_a && !args.bias && args.activation == Activation::kNone;
  if (const size_t done = is_update ? update_by_shuffles(shape, args) : 0)
    return multiply_part(shape, args, {done, m - done}, {0, n});
  const bool streams = is_update && suits_streaming(shape);
  if (n < 2 * widest_tile() && !streams) {
    return share(m, fewest_shared(n * k), 1, [&](size_t first, size_t count) {
      multiply_part(shape, args, {first, count}, {0, n});
    });
  }
  // By columns, a thread updates the very weights that it multiplied by, which are in its cache.
  share(n, fewest_shared(m * k), kLineFloats, [&](size_t first, size_t count) {
    if (streams) return update_by_streaming(shape, args, {first, count});
    multiply_part(shape, args, {0, m}, {first, count});
  });
}

}  // namespace hansa::kernels
