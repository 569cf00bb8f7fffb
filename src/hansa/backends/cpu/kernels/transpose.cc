#include "hansa/backends/cpu/kernels/transpose.h"

#include <algorithm>

#include "hansa/backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hansa/backends/cpu/kernels/transpose.cc"
#include <hwy/foreach_target.h>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {
namespace {

constexpr size_t kSide = kTransposedSide;

/// `row(r)` is where that row starts, and `column(c)` where that column is to.
template <typename Row, typename Column>
HWY_INLINE void transpose_lines(size_t rows, size_t columns, const Row row, const Column column) {
#if HWY_TARGET != HWY_SCALAR
  if (rows >= kSide && columns >= kSide) {
    const hn::Full128<float> tag;
    // A band of rows fills whole cache lines of the output before it moves on.
    constexpr size_t kBand = 32;
    for (size_t band = 0; band < rows; band += kBand) {
      for (size_t left = 0; left < columns; left += kSide) {
        // A square at an edge moves back to fit.
        const size_t c = std::min(left, columns - kSide);
        float* const out[] = {column(c), column(c + 1), column(c + 2), column(c + 3)};
        for (size_t top = band; top < std::min(band + kBand, rows); top += kSide) {
          const size_t r = std::min(top, rows - kSide);
          const auto r0 = hn::LoadU(tag, row(r) + c), r1 = hn::LoadU(tag, row(r + 1) + c);
          const auto r2 = hn::LoadU(tag, row(r + 2) + c), r3 = hn::LoadU(tag, row(r + 3) + c);
          const auto left02 = hn::InterleaveLower(tag, r0, r2),
                     left13 = hn::InterleaveLower(tag, r1, r3);
          const auto right02 = hn::InterleaveUpper(tag, r0, r2),
                     right13 = hn::InterleaveUpper(tag, r1, r3);
          hn::StoreU(hn::InterleaveLower(tag, left02, left13), tag, out[0] + r);
          hn::StoreU(hn::InterleaveUpper(tag, left02, left13), tag, out[1] + r);
          hn::StoreU(hn::InterleaveLower(tag, right02, right13), tag, out[2] + r);
          hn::StoreU(hn::InterleaveUpper(tag, right02, right13), tag, out[3] + r);
        }
      }
    }
    return;
  }
#endif
  for (size_t c = 0; c < columns; ++c) {
    for (size_t r = 0; r < rows; ++r) column(c)[r] = row(r)[c];
  }
}

void transpose_matrix(const float* x, size_t rows, size_t columns, size_t stride, float* out,
                      size_t out_stride) {
  transpose_lines(
      rows, columns, [=](size_t r) { return x + r * stride; },
      [=](size_t c) { return out + c * out_stride; });
}

void transpose_by_tables(const float* x, std::span<const size_t> rows,
                         std::span<const size_t> columns, float* out) {
  transpose_lines(
      rows.size(), columns.size(), [=](size_t r) { return x + rows[r]; },
      [=](size_t c) { return out + columns[c]; });
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(transpose_matrix);
HWY_EXPORT(transpose_by_tables);

void transpose(const float* x, size_t rows, size_t columns, float* out) {
  transpose(x, rows, columns, columns, out, rows);
}

void transpose(const float* x, size_t rows, size_t columns, size_t stride, float* out,
               size_t out_stride) {
  HWY_DYNAMIC_DISPATCH(transpose_matrix)(x, rows, columns, stride, out, out_stride);
}

void transpose_scattered(const float* x, std::span<const size_t> rows,
                         std::span<const size_t> columns, float* out) {
  HWY_DYNAMIC_DISPATCH(transpose_by_tables)(x, rows, columns, out);
}

}  // namespace hansa::kernels
#endif
