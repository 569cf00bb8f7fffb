// What the kernels of weight updates share. An input that is zero in the whole batch, as sparse
// features and the outputs of a ReLU often are, adds nothing to its row of the weights unless the
// other factor is infinite or NaN. They skip such rows. Highway includes this file once per target.
#if defined(HANSA_KERNELS_UPDATE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HANSA_KERNELS_UPDATE_INL_H
#undef HANSA_KERNELS_UPDATE_INL_H
#else
#define HANSA_KERNELS_UPDATE_INL_H
#endif

#include <cstdint>

#include "hansa/backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {

/// Multiplies by a factor, and remembers whether every result was finite.
class Scaler {
 public:
  HWY_INLINE explicit Scaler(float factor) : factor_(splat(factor)), seen_(zeros()) {}

  HWY_INLINE Vector scale(Vector x) {
    x = hn::Mul(x, factor_);
    // x - x is zero for a finite x and NaN otherwise, and NaN's bits survive an OR.
    seen_ = hn::Or(seen_, hn::Sub(x, x));
    return x;
  }

  HWY_INLINE bool all_finite() const { return hn::AllFalse(Floats(), hn::IsNaN(seen_)); }

 private:
  Vector factor_;
  Vector seen_;
};

/// A bit for each lane: whether that column of the `rows` rows has anything but zeros.
template <typename Lanes>
HWY_INLINE uint32_t nonzero_columns(const float* x, size_t stride, size_t rows, Lanes lanes) {
  Vector seen = zeros();
  for (size_t row = 0; row < rows; ++row) seen = hn::Or(seen, lanes.load(x + row * stride));
  uint8_t zero[8] = {};
  hn::StoreMaskBits(Floats(), hn::Eq(seen, zeros()), zero);
  return ~(zero[0] | zero[1] << 8U) & ((1U << kLanes) - 1);
}

/// Gives skipped rows their addend, or zeros if `from` is null.
HWY_INLINE void copy_or_clear(const float* from, float* to, size_t count) {
  for_each_vector(count, [=](size_t i, auto lanes) HWY_ATTR {
    lanes.store(from ? lanes.load(from + i) : zeros(), to + i);
  });
}

}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
