#include "hansa/backends/cpu/kernels/gemm_methods.h"

#include <algorithm>
#include <array>
#include <utility>

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/gemm_narrow.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/update-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// Past this width the shuffles cost more than the idle lanes of a tile.
constexpr size_t kMostColumns = std::max<size_t>(kLanes / 2, 1);
// The shuffled `b` must stay in the first-level cache.
constexpr size_t kMaxDepth = 32;
// Fewer do not repay shuffling `b`.
constexpr size_t kFewestRows = 8 * kLanes;

// kLanes rows of the output are n whole vectors, and in each such group of rows a lane of the v-th
// vector has the same row and column. Two shuffles then put the right factors in every lane.
struct Pattern {
  HWY_INLINE Pattern(size_t n, size_t v) {
    // Dividing these small numbers, taken at their midpoints, in floating point is exact enough.
    const Vector position = hn::Iota(Floats(), static_cast<float>(v * kLanes));
    const Vector quotient = hn::Div(hn::Add(position, splat(0.5f)), splat(n));
    row = hn::ConvertTo(Ints(), quotient);
    column = hn::ConvertTo(Ints(), hn::NegMulAdd(hn::ConvertTo(Floats(), row), splat(n), position));
  }

  hn::Vec<Ints> row;
  hn::Vec<Ints> column;
};

HWY_INLINE Vector shuffle(Vector x, hn::Vec<Ints> lanes) {
  return hn::TableLookupLanes(x, hn::IndicesFromVec(Floats(), lanes));
}

template <size_t kColumns>
size_t multiply_groups(const GemmShape& shape, const GemmArgs args) {
  const size_t m = shape.m, k = shape.k;
  hn::Vec<Ints> rows[kColumns];
  Vector b[kMaxDepth][kColumns];
  FiniteCheck check;
  HANSA_UNROLL
  for (size_t v = 0; v < kColumns; ++v) {
    const Pattern pattern(kColumns, v);
    rows[v] = pattern.row;
    for (size_t p = 0; p < k; ++p) {
      const Vector line = hn::Mul(Part(kColumns).load(args.b + p * kColumns), splat(args.alpha));
      check.see(line);
      b[p][v] = shuffle(line, pattern.column);
    }
  }
  const bool skips = check.holds();
  size_t row = 0;
  for (; row + kLanes <= m; row += kLanes) {
    const float* addend = args.addend ? args.addend + row * kColumns : nullptr;
    float* out = args.out + row * kColumns;
    if (skips && nonzero_columns(args.a + row, m, k, Whole()) == 0) {
      if (addend != out) copy_or_clear(addend, out, kLanes * kColumns);
      continue;
    }
    Vector sums[kColumns];
    HANSA_UNROLL
    for (size_t v = 0; v < kColumns; ++v) sums[v] = zeros();
    for (size_t p = 0; p < k; ++p) {
      const Vector a = in_register(load(args.a + p * m + row));
      HANSA_UNROLL
      for (size_t v = 0; v < kColumns; ++v)
        sums[v] = hn::MulAdd(shuffle(a, rows[v]), b[p][v], sums[v]);
    }
    HANSA_UNROLL
    for (size_t v = 0; v < kColumns; ++v)
      store(addend ? hn::Add(sums[v], load(addend + v * kLanes)) : sums[v], out + v * kLanes);
  }
  return row;
}

template <size_t... kIndex>
constexpr auto make_kernels(std::index_sequence<kIndex...>) {
  return std::array{multiply_groups<kIndex + 1>...};
}

size_t multiply_narrow(const GemmShape& shape, const GemmArgs& args) {
  static constexpr auto kKernels = make_kernels(std::make_index_sequence<kMostColumns>());
  const size_t m = shape.m, n = shape.n, k = shape.k;
  if (n > kMostColumns || k > kMaxDepth || m < kFewestRows) return 0;
  return kKernels[n - 1](shape, args);
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(multiply_narrow);

size_t update_by_shuffles(const GemmShape& shape, const GemmArgs& args) {
  return HWY_DYNAMIC_DISPATCH(multiply_narrow)(shape, args);
}

}  // namespace hansa::kernels
#endif
