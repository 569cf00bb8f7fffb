// Applies a matrix of winograd_matrices.h to vectors. Highway includes this file once per target.
#if defined(HANSA_KERNELS_WINOGRAD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HANSA_KERNELS_WINOGRAD_INL_H
#undef HANSA_KERNELS_WINOGRAD_INL_H
#else
#define HANSA_KERNELS_WINOGRAD_INL_H
#endif

#include <utility>

#include "hansa/backends/cpu/kernels/vector-inl.h"
#include "hansa/backends/cpu/kernels/winograd_matrices.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {

using winograd::AxisMatrices;

/// Maps `kIn` values along one axis to their points or, by the transpose, points to `kOut` values.
template <winograd::Rule kRule, winograd::AxisMatrix AxisMatrices::*kWhich, bool kToPoints>
class AxisTransform {
  static constexpr winograd::AxisMatrix kMatrix = winograd::kMatrices<kRule>.*kWhich;

 public:
  static constexpr size_t kIn = kToPoints ? kMatrix.columns : kMatrix.rows;
  static constexpr size_t kOut = kToPoints ? kMatrix.rows : kMatrix.columns;

  /// It may change `x`.
  static HWY_INLINE void apply(Vector (&x)[kIn], Vector (&y)[kOut]) {
    if constexpr (!kToPoints) cross_pairs(x);
    multiply(x, y, std::make_index_sequence<kOut>());
    if constexpr (kToPoints) cross_pairs(y);
  }

 private:
  static constexpr float factor(size_t out, size_t in) {
    return static_cast<float>(kToPoints ? kMatrix.at[out][in] / kMatrix.scales[out]
                                        : kMatrix.at[in][out]);
  }

  /// A sum starts with a term that needs no multiplication, if it has one.
  static constexpr size_t first_term(size_t out) {
    size_t first = 0;
    for (size_t in = 0; in < kIn; ++in) {
      if (factor(out, in) == 1 || factor(out, first) == 0) first = in;
    }
    return first;
  }

  template <size_t kRow, size_t kTerm>
  static HWY_INLINE Vector plus_term(Vector sum, Vector x) {
    constexpr float kFactor = factor(kRow, kTerm);
    if constexpr (kFactor == 0 || kTerm == first_term(kRow)) return sum;
    if constexpr (kFactor == 1) return hn::Add(sum, x);
    if constexpr (kFactor == -1) return hn::Sub(sum, x);
    return hn::MulAdd(splat(kFactor), x, sum);
  }

  template <size_t kRow, size_t... kTerms>
  static HWY_INLINE Vector row(const Vector (&x)[kIn], std::index_sequence<kTerms...>) {
    constexpr size_t kFirst = first_term(kRow);
    constexpr float kFactor = factor(kRow, kFirst);
    Vector sum = kFactor == 1 ? x[kFirst] : hn::Mul(splat(kFactor), x[kFirst]);
    ((sum = plus_term<kRow, kTerms>(sum, x[kTerms])), ...);
    return sum;
  }

  template <size_t... kRows>
  static HWY_INLINE void multiply(const Vector (&x)[kIn], Vector (&y)[kOut],
                                  std::index_sequence<kRows...>) {
    ((y[kRows] = row<kRows>(x, std::make_index_sequence<kIn>())), ...);
  }

  static HWY_INLINE void cross_pairs(Vector (&points)[kMatrix.rows]) {
    HANSA_UNROLL
    for (size_t i = 1; i < 2 * kMatrix.pairs; i += 2) {
      const Vector even = points[i], odd = points[i + 1];
      const auto scale = static_cast<float>(kToPoints ? kMatrix.scales[i + 1] : 1);
      points[i] = scale == 1 ? hn::Add(even, odd) : hn::MulAdd(splat(scale), odd, even);
      points[i + 1] = scale == 1 ? hn::Sub(even, odd) : hn::NegMulAdd(splat(scale), odd, even);
    }
  }
};

/// For a band of 4 lines, and a filter of 5 rows.
template <winograd::AxisMatrix AxisMatrices::*kWhich, bool kToPoints>
using BandTransform = AxisTransform<winograd::Rule::kFourOfFive, kWhich, kToPoints>;

}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
