// What the kernels that skip zeros share. A factor of zero adds nothing to a sum, unless the other
// factor is infinite or NaN. Highway includes this file once per target.
#if defined(HANSA_KERNELS_UPDATE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HANSA_KERNELS_UPDATE_INL_H
#undef HANSA_KERNELS_UPDATE_INL_H
#else
#define HANSA_KERNELS_UPDATE_INL_H
#endif

#include <algorithm>
#include <cstdint>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {

/// Remembers whether every value that it has seen was finite.
class FiniteCheck {
 public:
  HWY_INLINE FiniteCheck() : seen_(zeros()) {}

  // x times zero is zero for a finite x and NaN otherwise, and NaN's bits survive an OR.
  HWY_INLINE void see(Vector x) { seen_ = hn::Or(seen_, hn::Mul(x, zeros())); }
  HWY_INLINE bool holds() const { return hn::AllFalse(Floats(), hn::IsNaN(seen_)); }

 private:
  Vector seen_;
};

/// `count` is from 1 to 64.
HWY_INLINE uint64_t first_bits(size_t count) { return ~uint64_t{0} >> (64 - count); }

/// Removes the lowest bit, and gives its number.
HWY_INLINE size_t take_bit(uint64_t& bits) {
  const size_t number = __builtin_ctzll(bits);
  bits &= bits - 1;
  return number;
}

/// A bit for each lane: whether it is not zero.
HWY_INLINE uint32_t nonzero_lanes(Vector x) {
  uint64_t zero = 0;
  hn::StoreMaskBits(Floats(), hn::Eq(x, zeros()), reinterpret_cast<uint8_t*>(&zero));
  return zero ^ ((1U << kLanes) - 1);
}

/// The same for each column of the `rows` rows: whether it has anything but zeros.
template <typename Lanes>
HWY_INLINE uint32_t nonzero_columns(const float* x, size_t stride, size_t rows, Lanes lanes) {
  Vector seen = zeros();
  for (size_t row = 0; row < rows; ++row) seen = hn::Or(seen, lanes.load(x + row * stride));
  return nonzero_lanes(seen);
}

/// The most sums of `sum_terms` that fit the registers.
inline constexpr size_t kMostSums = 13;

/// Over the terms whose bits are set.
template <size_t kVectors>
HWY_INLINE void sum_terms(Vector (&sums)[kVectors], uint64_t terms, const float* a, size_t a_stride,
                          const float* b, size_t b_stride, const Part& last) {
  HANSA_UNROLL
  for (Vector& sum : sums) sum = zeros();
  while (terms != 0) {
    const size_t term = take_bit(terms);
    const Vector factor = splat(a[term * a_stride]);
    const float* line = b + term * b_stride;
    HANSA_UNROLL
    for (size_t v = 0; v + 1 < kVectors; ++v)
      sums[v] = hn::MulAdd(factor, load(line + v * kLanes), sums[v]);
    sums[kVectors - 1] =
        hn::MulAdd(factor, last.load(line + (kVectors - 1) * kLanes), sums[kVectors - 1]);
  }
}

/// sums = alpha * sums + addend, which may be null. `last` has the lanes of the last vector.
template <size_t kVectors>
HWY_INLINE void finish_row(Vector (&sums)[kVectors], float alpha, const float* addend,
                           const Part& last) {
  if (addend != nullptr) {
    HANSA_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      const float* from = addend + v * kLanes;
      sums[v] = hn::MulAdd(sums[v], splat(alpha), v + 1 == kVectors ? last.load(from) : load(from));
    }
  } else if (alpha != 1) {
    HANSA_UNROLL
    for (Vector& sum : sums) sum = hn::Mul(sum, splat(alpha));
  }
}

template <size_t kVectors>
HWY_INLINE void store_row(const Vector (&sums)[kVectors], float* to, const Part& last) {
  HANSA_UNROLL
  for (size_t v = 0; v + 1 < kVectors; ++v) store(sums[v], to + v * kLanes);
  last.store(sums[kVectors - 1], to + (kVectors - 1) * kLanes);
}

/// Gives skipped rows their addend, or zeros if `from` is null.
HWY_INLINE void copy_or_clear(const float* from, float* to, size_t count) {
  from != nullptr ? std::copy_n(from, count, to) : std::fill_n(to, count, 0.0F);
}

}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
