#include "hansa/backends/cpu/kernels/gemm_methods.h"

#include <algorithm>
#include <array>
#include <utility>

#include "hansa/backends/cpu/kernels/even_split.h"
#include "hansa/backends/cpu/kernels/targets.h"
#include "hansa/base/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/gemm_dots.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

constexpr size_t kMaxRows = kRegisters == 32 ? 5 : 3;
constexpr size_t kColumns = 4;

#if HWY_TARGET != HWY_SCALAR
// Adds up the 128-bit blocks of a vector.
template <typename Tag>
HWY_INLINE auto sum_blocks(Tag tag, hn::Vec<Tag> x) {
  if constexpr (hn::MaxLanes(tag) == kColumns) {
    return x;
  } else {
    const hn::Half<Tag> half;
    return sum_blocks(half, hn::Add(hn::LowerHalf(half, x), hn::UpperHalf(half, x)));
  }
}

HWY_INLINE Vector add_interleaved(Vector x, Vector y) {
  return hn::Add(hn::InterleaveLower(Floats(), x, y), hn::InterleaveUpper(Floats(), x, y));
}
#endif

// Stores the sum of each vector's lanes. Reducing four at once shares the shuffles.
HWY_INLINE void store_sums(const Vector (&x)[kColumns], float* to) {
#if HWY_TARGET == HWY_SCALAR
  for (size_t c = 0; c < kColumns; ++c) to[c] = hn::GetLane(x[c]);
#else
  const Vector blocks = add_interleaved(add_interleaved(x[0], x[2]), add_interleaved(x[1], x[3]));
  hn::StoreU(sum_blocks(Floats(), blocks), hn::Full128<float>(), to);
#endif
}

// The dot products of kRows rows of `a` with kColumns rows of `b`.
template <size_t kRows>
void tile(const float* a, const float* b, size_t k, float* out, size_t out_stride,
          const float* ahead, size_t ahead_step) {
  Vector sums[kRows][kColumns];
  HANSA_UNROLL
  for (size_t i = 0; i < kRows * kColumns; ++i) sums[i / kColumns][i % kColumns] = zeros();
  for_each_vector(
      k, [&](size_t p, auto lanes) HWY_ATTR __attribute__((always_inline)) {
        __builtin_prefetch(ahead);
        __builtin_prefetch(ahead + 16);
        ahead += ahead_step;
        Vector a_rows[kRows];
        HANSA_UNROLL
        for (size_t r = 0; r < kRows; ++r) a_rows[r] = lanes.load(a + r * k + p);
        HANSA_UNROLL
        for (size_t c = 0; c < kColumns; ++c) {
          const Vector b_row = lanes.load(b + c * k + p);
          HANSA_UNROLL
          for (size_t r = 0; r < kRows; ++r) sums[r][c] = hn::MulAdd(a_rows[r], b_row, sums[r][c]);
        }
      });
  HANSA_UNROLL
  for (size_t r = 0; r < kRows; ++r) store_sums(sums[r], out + r * out_stride);
}

template <size_t... kIndex>
constexpr auto make_tiles(std::index_sequence<kIndex...>) {
  return std::array{tile<kIndex + 1>...};
}

float dot(const float* a, const float* b, size_t k) {
  Vector sum = zeros();
  for_each_vector(k, [&](size_t p, auto lanes)
                         HWY_ATTR { sum = hn::MulAdd(lanes.load(a + p), lanes.load(b + p), sum); });
  return sum_lanes(sum);
}

void dot_products(const GemmShape& shape, const float* a, const float* b, float* product,
                  Range columns) {
  static constexpr auto kTiles = make_tiles(std::make_index_sequence<kMaxRows>());
  const size_t m = shape.m, n = shape.n, k = shape.k;
  if (n < kColumns) {
    for (size_t i = 0; i < m; ++i) {
      for (size_t j = 0; j < n; ++j) product[i * n + j] = dot(a + i * k, b + j * k, k);
    }
    return;
  }
  const EvenSplit rows(m, kMaxRows);
  const size_t share = kColumns * k / rows.parts();
  const size_t step = kColumns * kLanes / rows.parts();
  for (size_t next = columns.first; next < columns.first + columns.count; next += kColumns) {
    // The last tile moves back to fit, and computes some columns again.
    const size_t column = std::min(next, n - kColumns);
    const float* ahead = b + std::min(next + 2 * kColumns, n - kColumns) * k;
    for (size_t i = 0, row = 0; i < rows.parts(); row += rows.size(i++)) {
      kTiles[rows.size(i) - 1](a + row * k, b + column * k, k, product + row * n + column, n,
                               ahead + i * share, step);
    }
  }
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(dot_products);

void gemm_by_dots(const GemmShape& shape, const float* a, const float* b, float* product) {
  // The last part takes the odd columns too, so that its last tile, moved back, stays within it.
  constexpr size_t kStep = 16;
  const size_t n = shape.n, whole = std::max(n / kStep * kStep, std::min(n, kStep));
  share(whole, std::max(kStep, fewest_shared(shape.m * shape.k)), kStep,
        [&](size_t first, size_t count) {
          const Range columns{first, first + count == whole ? n - first : count};
          HWY_DYNAMIC_DISPATCH(dot_products)(shape, a, b, product, columns);
        });
}

}  // namespace hansa::kernels
#endif
