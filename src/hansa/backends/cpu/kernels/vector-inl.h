// The float vector of the current Highway target, and loads and stores of part of one.
// Highway includes this file once per target.
#if defined(HANSA_KERNELS_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HANSA_KERNELS_VECTOR_INL_H
#undef HANSA_KERNELS_VECTOR_INL_H
#else
#define HANSA_KERNELS_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace hansa::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;
using Mask = hn::Mask<Floats>;

inline constexpr size_t kLanes = hn::MaxLanes(Floats());
inline constexpr size_t kRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;

HWY_INLINE Vector zeros() { return hn::Zero(Floats()); }
HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, Floats(), to); }
HWY_INLINE float sum_lanes(Vector value) { return hn::GetLane(hn::SumOfLanes(Floats(), value)); }

/// Stops GCC from folding a load into each instruction that uses it, which repeats the load.
HWY_INLINE Vector in_register(Vector x) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  asm("" : "+v"(x.raw));
#endif
  return x;
}

/// Keeps NaN, which `Max` does not promise.
HWY_INLINE Vector relu(Vector x) { return hn::IfThenZeroElse(hn::Le(x, zeros()), x); }

/// All the lanes of a vector. It has `Part`'s interface, so one loop body serves both.
struct Whole {
  HWY_INLINE Vector load(const float* from) const { return hn::LoadU(Floats(), from); }
  HWY_INLINE void store(Vector value, float* to) const { hn::StoreU(value, Floats(), to); }
};

/// The first `count` lanes of a vector, from none to all. Memory past them is never touched, and
/// the other lanes load as zero.
class Part {
 public:
  HWY_INLINE explicit Part(size_t count) : mask_(hn::FirstN(Floats(), count)), count_(count) {}

  HWY_INLINE Mask mask() const { return mask_; }

  HWY_INLINE Vector load(const float* from) const {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    // For 32-bit lanes both targets have an instruction that suppresses faults.
    return hn::MaskedLoad(mask_, Floats(), from);
#else
    float lanes[kLanes] = {};
    for (size_t i = 0; i < kLanes && i < count_; ++i) lanes[i] = from[i];
    return hn::LoadU(Floats(), lanes);
#endif
  }

  HWY_INLINE void store(Vector value, float* to) const {
#if HWY_TARGET == HWY_AVX3
    hn::BlendedStore(value, mask_, Floats(), to);
#elif HWY_TARGET == HWY_AVX2
    // AMD runs AVX2's masked store as slow microcode.
    if (count_ == kLanes) return hn::StoreU(value, Floats(), to);
    const hn::Full128<float> four;
    auto rest = hn::LowerHalf(value);
    if (count_ & 4) {
      hn::StoreU(rest, four, to);
      rest = hn::UpperHalf(four, value);
      to += 4;
    }
    if (count_ & 2) {
      hn::StoreU(hn::LowerHalf(rest), hn::Full64<float>(), to);
      rest = hn::ConcatUpperUpper(four, rest, rest);
      to += 2;
    }
    if (count_ & 1) *to = hn::GetLane(rest);
#else
    float lanes[kLanes];
    hn::StoreU(value, Floats(), lanes);
    for (size_t i = 0; i < kLanes && i < count_; ++i) to[i] = lanes[i];
#endif
  }

 private:
  Mask mask_;
  size_t count_;
};

/// Covers [0, count) with calls of `body(offset, lanes)`, where `lanes` is a `Whole` or a `Part`.
template <typename Body>
HWY_INLINE void for_each_vector(size_t count, const Body& body) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, Whole());
  if (i < count) body(i, Part(count - i));
}

}  // namespace hansa::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
