#include "hansa/kernels/gemm_methods.h"

#include <algorithm>
#include <array>
#include <utility>

#include "hansa/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/kernels/gemm_stream.cc"
#include <hwy/foreach_target.h>

#include "hansa/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

// Two rows' values of `a` stay in registers, beside four sums, a vector of `b` and alpha.
constexpr size_t kRows = 2;
constexpr size_t kMaxDepth = (kRegisters - 6) / kRows;
// A shorter row does not repay loading those values.
constexpr size_t kFewestColumns = 4 * kLanes;
// Columns of `b` that stay in the first-level cache while the rows go by.
constexpr size_t kStripColumns = 512;

// Computes kRows x kVectors vectors. `args.out` and `args.addend` point at the first of the rows.
template <size_t kVectors, size_t kDepth, typename Lanes>
HWY_INLINE void multiply_block(const Vector (&a)[kRows][kDepth], const GemmArgs& args, size_t n,
                               size_t column, Lanes lanes) {
  Vector sums[kRows * kVectors];
  HANSA_UNROLL
  for (size_t p = 0; p < kDepth; ++p) {
    HANSA_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      const Vector b = in_register(lanes.load(args.b + p * n + column + v * kLanes));
      HANSA_UNROLL
      for (size_t r = 0; r < kRows; ++r) {
        Vector& sum = sums[r * kVectors + v];
        sum = hn::MulAdd(a[r][p], b, p == 0 ? zeros() : sum);
      }
    }
  }
  const auto offset = [=](size_t i) { return i / kVectors * n + column + i % kVectors * kLanes; };
  HANSA_UNROLL
  for (size_t i = 0; i < kRows * kVectors; ++i) {
    sums[i] = hn::MulAdd(sums[i], splat(args.alpha), lanes.load(args.addend + offset(i)));
  }
  HANSA_UNROLL
  for (size_t i = 0; i < kRows * kVectors; ++i) lanes.store(sums[i], args.out + offset(i));
}

template <size_t kDepth>
size_t stream(const GemmShape& shape, const GemmArgs& args, Range columns) {
  const size_t m = shape.m, n = shape.n, rows = m / kRows * kRows;
  const size_t last = columns.first + columns.count;
  for (size_t strip = columns.first; strip < last; strip += kStripColumns) {
    const size_t end = std::min(strip + kStripColumns, last);
    for (size_t row = 0; row < rows; row += kRows) {
      Vector a[kRows][kDepth];
      HANSA_UNROLL
      for (size_t i = 0; i < kRows * kDepth; ++i) {
        const size_t r = i % kRows, p = i / kRows;
        a[r][p] = splat(args.a[p * m + row + r]);
      }
      const GemmArgs block{.b = args.b,
                           .out = args.out + row * n,
                           .alpha = args.alpha,
                           .addend = args.addend + row * n};
      size_t column = strip;
      for (; column + 2 * kLanes <= end; column += 2 * kLanes) {
        multiply_block<2>(a, block, n, column, Whole());
      }
      for (; column < end; column += kLanes) {
        multiply_block<1>(a, block, n, column, Part(std::min(kLanes, end - column)));
      }
    }
  }
  return rows;
}

template <size_t... kIndex>
constexpr auto make_streams(std::index_sequence<kIndex...>) {
  return std::array{stream<kIndex + 1>...};
}

size_t stream_product(const GemmShape& shape, const GemmArgs& args, Range columns) {
  static constexpr auto kStreams = make_streams(std::make_index_sequence<kMaxDepth>());
  const size_t n = shape.n, k = shape.k;
  return k > kMaxDepth || n < kFewestColumns ? 0 : kStreams[k - 1](shape, args, columns);
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(stream_product);

size_t update_by_streaming(const GemmShape& shape, const GemmArgs& args, Range columns) {
  return HWY_DYNAMIC_DISPATCH(stream_product)(shape, args, columns);
}

}  // namespace hansa::kernels
#endif
