#include <algorithm>
#include <vector>

#include "hansa/backends/cpu/kernels/gemm_methods.h"
#include "hansa/backends/cpu/kernels/gemm_sparse.h"
#include "hansa/backends/cpu/kernels/tiles.h"
#include "hansa/base/threads.h"

namespace hansa::kernels {
namespace {

// In a larger batch, few inputs are zero throughout.
constexpr size_t kLargestLiveBatch = 24;
// Up to here, an update gains more from its pass in memory order than from larger tiles.
constexpr size_t kLargestStreamedBatch = 40;
// With fewer inputs, leaving some out gains nothing.
constexpr size_t kFewestInputs = 64;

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

/// Adds up the slabs in order. Their number is even, so that two threads can halve it.
class Slabs {
 public:
  explicit Slabs(const GemmShape& shape) : shape_(shape), plan_(plan_slabs(shape.m, shape.n)) {
    const size_t fewest = (shape.k + plan_.depth - 1) / plan_.depth;
    count_ = fewest == 1 ? 1 : fewest + fewest % 2;
  }

  size_t count() const { return count_; }

  /// For some rows and columns of the result.
  void multiply(const GemmArgs& args, Range rows, Range columns, Range slabs) const {
    const size_t m = shape_.m, n = shape_.n, k = shape_.k;
    StridedProduct slab{.args = args,
                        .rows = rows.count,
                        .columns = columns.count,
                        .a_row_stride = shape_.transpose_a ? 1 : k,
                        .out_row_stride = n,
                        .inner = {.a_stride = shape_.transpose_a ? m : 1, .b_stride = n}};
    slab.args.out += rows.first * n + columns.first;
    if (args.addend) slab.args.addend += rows.first * n + columns.first;
    for (size_t i = slabs.first; i < slabs.first + slabs.count && rows.count > 0; ++i) {
      const bool is_last = i + 1 == count_;
      slab.inner.count = start(i + 1) - start(i);
      slab.args.a = args.a + rows.first * slab.a_row_stride + start(i) * slab.inner.a_stride;
      slab.args.b = args.b + start(i) * n + columns.first;
      slab.args.bias = is_last && args.bias ? args.bias + columns.first : nullptr;
      slab.args.activation = is_last ? args.activation : Activation::kNone;
      slab.prefetch = args.b + start(i + 1) * n;
      const bool prefetches = plan_.prefetch && !is_last && columns.count == n;
      slab.prefetch_count = prefetches ? (start(i + 2) - start(i + 1)) * n : 0;
      multiply_in_tiles(slab);
      slab.args.addend = slab.args.out;
    }
  }

 private:
  size_t start(size_t slab) const { return shape_.k * slab / count_; }

  const GemmShape& shape_;
  SlabPlan plan_;
  size_t count_;
};

// Each thread takes whole rows of `b`: those that it also updates, and so has in its cache. Slabs
// after the first thread's are kept apart and then added in order, which gives one thread's bits.
void share_slabs(const GemmShape& shape, const GemmArgs& args, const Slabs& slabs) {
  const size_t m = shape.m, n = shape.n;
  thread_local std::vector<float> buffer;
  buffer.resize(std::max(buffer.size(), slabs.count() * m * n));
  float* const kept = buffer.data();
  size_t done = 0;
  share(slabs.count(), fewest_shared(m * n * shape.k / slabs.count()), 1,
        [&](size_t first, size_t count) {
          if (first == 0) {
            done = count;
            return slabs.multiply(args, {0, m}, {0, n}, {0, count});
          }
          for (size_t i = first; i < first + count; ++i)
            slabs.multiply({args.a, args.b, kept + i * m * n}, {0, m}, {0, n}, {i, 1});
        });
  for (; done < slabs.count(); ++done) {
    GemmArgs sum = done + 1 == slabs.count() ? args : GemmArgs{.out = args.out};
    sum.addend = args.out;
    finish_gemm(shape, kept + done * m * n, sum);
  }
}

}  // namespace

void gemm_by_tiles(const GemmShape& shape, const GemmArgs& args) {
  constexpr size_t kLineFloats = 16;
  const size_t m = shape.m, n = shape.n, k = shape.k;
  const Slabs slabs(shape);
  const auto multiply = [&](Range rows, Range columns) {
    slabs.multiply(args, rows, columns, {0, slabs.count()});
  };
  if (shape.transpose_a && !args.bias && args.activation == Activation::kNone) {
    if (const size_t done = update_by_shuffles(shape, args))
      return multiply({done, m - done}, {0, n});
    if (k <= kLargestStreamedBatch) {
      return share(m, fewest_shared(n * k), kLineFloats, [&](size_t first, size_t count) {
        update_by_live_inputs(shape, args, {first, count});
      });
    }
  }
  if (!shape.transpose_a && !suits_nonzeros(shape) && m <= kLargestLiveBatch &&
      k >= kFewestInputs && !looks_dense(shape, args.a))
    return forward_by_live_inputs(shape, args);
  // The slabs' results must be small beside `b`.
  if (args.alpha == 1 && slabs.count() > 1 && 4 * m * slabs.count() <= k &&
      internal::threads_at_hand() > 1) {
    return share_slabs(shape, args, slabs);
  }
  if (n < 2 * widest_tile()) {
    return share(m, fewest_shared(n * k), 1, [&](size_t first, size_t count) {
      multiply({first, count}, {0, n});
    });
  }
  share(n, fewest_shared(m * k), kLineFloats, [&](size_t first, size_t count) {
    multiply({0, m}, {first, count});
  });
}

}  // namespace hansa::kernels
