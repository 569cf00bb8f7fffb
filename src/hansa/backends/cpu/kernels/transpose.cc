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

constexpr size_t kSide = 4;

#if HWY_TARGET != HWY_SCALAR
HWY_INLINE void transpose_square(const float* x, size_t x_stride, float* out, size_t out_stride) {
  const hn::Full128<float> tag;
  const auto r0 = hn::LoadU(tag, x), r1 = hn::LoadU(tag, x + x_stride);
  const auto r2 = hn::LoadU(tag, x + 2 * x_stride), r3 = hn::LoadU(tag, x + 3 * x_stride);
  const auto left02 = hn::InterleaveLower(tag, r0, r2), left13 = hn::InterleaveLower(tag, r1, r3);
  const auto right02 = hn::InterleaveUpper(tag, r0, r2), right13 = hn::InterleaveUpper(tag, r1, r3);
  hn::StoreU(hn::InterleaveLower(tag, left02, left13), tag, out);
  hn::StoreU(hn::InterleaveUpper(tag, left02, left13), tag, out + out_stride);
  hn::StoreU(hn::InterleaveLower(tag, right02, right13), tag, out + 2 * out_stride);
  hn::StoreU(hn::InterleaveUpper(tag, right02, right13), tag, out + 3 * out_stride);
}
#endif

void transpose_matrix(const float* x, size_t rows, size_t columns, float* out) {
#if HWY_TARGET != HWY_SCALAR
  if (rows >= kSide && columns >= kSide) {
    // A band of rows fills whole cache lines of the output before it moves on.
    constexpr size_t kBand = 32;
    for (size_t band = 0; band < rows; band += kBand) {
      for (size_t column = 0; column < columns; column += kSide) {
        for (size_t row = band; row < std::min(band + kBand, rows); row += kSide) {
          // A square at an edge moves back to fit.
          const size_t r = std::min(row, rows - kSide), c = std::min(column, columns - kSide);
          transpose_square(x + r * columns + c, columns, out + c * rows + r, rows);
        }
      }
    }
    return;
  }
#endif
  for (size_t c = 0; c < columns; ++c) {
    for (size_t r = 0; r < rows; ++r) out[c * rows + r] = x[r * columns + c];
  }
}

}  // namespace
}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hansa::kernels {

HWY_EXPORT(transpose_matrix);

void transpose(const float* x, size_t rows, size_t columns, float* out) {
  HWY_DYNAMIC_DISPATCH(transpose_matrix)(x, rows, columns, out);
}

}  // namespace hansa::kernels
#endif
